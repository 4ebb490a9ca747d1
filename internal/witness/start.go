package witness

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"mpiknobs/internal/placement"
)

// seat is a rank's number, and the size of its job.
type seat struct{ rank, size int }

// seatNames are the variables in which a launcher gives a seat.
type seatNames struct{ rank, size string }

func (n seatNames) read(getenv func(string) string) (seat, bool) {
	rank, rankErr := strconv.Atoi(getenv(n.rank))
	size, sizeErr := strconv.Atoi(getenv(n.size))
	return seat{rank, size}, rankErr == nil && sizeErr == nil
}

// rankVariables are tried in order, since mpirun inside an allocation leaves
// Slurm's variables behind. Only a job step has SLURM_STEP_NUM_TASKS.
var rankVariables = []seatNames{
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
	{"PMI_RANK", "PMI_SIZE"},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
}

// readRank gives -1 and 0 where no launcher has said.
func readRank() (rank, size int) {
	for _, names := range rankVariables {
		if s, ok := names.read(os.Getenv); ok {
			return s.rank, s.size
		}
	}
	return -1, 0
}

// readStart describes the witness's own process, which has inherited all that
// the rank has. It leaves the calling thread free to run on any CPU, so that
// sampling takes an idle one where it can.
func readStart() *Start {
	start := &Start{Memlock: -1}
	start.Rank, start.Size = readRank()
	own := affinity(0)
	// The kernel cuts a request for every CPU down to the control group's.
	var every unix.CPUSet
	every.Fill()
	_ = unix.SchedSetaffinity(0, &every) // refused: the host is what the rank has
	usable := affinity(0)
	start.CPUs, start.HostCPUs = own.String(), usable.String()
	start.Cores, start.HostCores = countCores(own, usable)
	start.NUMA = numaNodes(own)

	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
		start.Memlock = int64(limit.Cur)
	}
	devices, _ := os.ReadDir("/sys/class/infiniband")
	start.RDMA = len(devices) > 0
	start.Driver = exists("/proc/driver/nvidia") || exists("/dev/nvidiactl") || exists("/dev/dxg")
	return start
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// affinity returns the CPUs of a thread, or none if it has gone.
func affinity(tid int) placement.CPUSet {
	var mask unix.CPUSet
	if unix.SchedGetaffinity(tid, &mask) != nil {
		return placement.CPUSet{}
	}
	var cpus []int
	for cpu, count := 0, mask.Count(); len(cpus) < count; cpu++ {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return placement.CPUs(cpus...)
}

func readList(path string) placement.CPUSet {
	list, _ := os.ReadFile(path) // missing: the empty set
	return placement.ParseCPUs(string(list))
}

// countCores counts the cores under own, and under usable, which includes it.
func countCores(own, usable placement.CPUSet) (ownCores, usableCores int) {
	var counted placement.CPUSet
	for cpu := range usable.All() {
		if counted.Has(cpu) {
			continue
		}
		core := readList(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		core = placement.Union(core, placement.CPUs(cpu))
		counted = placement.Union(counted, core)
		usableCores++
		if core.Overlaps(own) {
			ownCores++
		}
	}
	return ownCores, usableCores
}

func numaNodes(cpus placement.CPUSet) string {
	const prefix = "/sys/devices/system/node/node"
	dirs, _ := filepath.Glob(prefix + "[0-9]*")
	var nodes placement.CPUSet
	for _, dir := range dirs {
		if readList(dir + "/cpulist").Overlaps(cpus) {
			nodes = placement.Union(nodes, placement.ParseCPUs(strings.TrimPrefix(dir, prefix)))
		}
	}
	return nodes.String()
}
