package witness

import (
	"os"

	"mpiknobs/internal/launchname"
	"mpiknobs/internal/placement"
)

// workerVariables adds those of torchrun, and of the launchers that copy it.
var workerVariables = append([]seatNames{{"RANK", "WORLD_SIZE"}}, rankVariables...)

// nest finds out whether the watched command runs a launcher: by the launcher's
// name, or by a process that has a seat in a larger job than the command's own.
type nest struct {
	start *Start
	named bool
	// size is that of the largest job, and seats has those of its ranks that were seen.
	size  int
	seats map[seat]bool
}

func (n *nest) seeProgram(name string) { n.named = n.named || launchname.Matches(name) }

// seeEnviron returns the process's seat in an inner job, or the zero seat.
func (n *nest) seeEnviron(environ map[string]string) (inner seat) {
	for _, names := range workerVariables {
		s, ok := names.read(func(name string) string { return environ[name] })
		if own, _ := names.read(os.Getenv); ok && s != own && s.size > inner.size {
			inner = s
		}
	}
	// A wrapper may copy the rank's own seat into another launcher's variables.
	if inner.size == 0 || !n.named && inner.size <= max(1, n.start.Size) {
		return seat{}
	}
	if inner.size > n.size {
		n.size, n.seats = inner.size, map[seat]bool{}
	}
	if inner.size == n.size {
		n.seats[inner] = true
	}
	return inner
}

func (n *nest) found() bool { return n.named || n.size > 0 }

// report counts no workers under a named launcher. That may be a job script's,
// whose other steps run out of sight.
func (n *nest) report(gpus placement.CPUSet, gpu *gpuMonitor) *Launch {
	launch := &Launch{Size: n.size}
	if n.named {
		return launch
	}
	launch.Workers = &Workers{Count: len(n.seats), GPUs: gpus.String(), Driver: n.start.Driver}
	for s := range n.seats {
		if gpu.ranKernels(s) {
			launch.Workers.Kernels++
		}
	}
	return launch
}
