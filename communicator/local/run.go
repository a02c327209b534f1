package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/internal/proctree"
	"github.com/purvey/purvey/communicator/internal/stream"
	"github.com/purvey/purvey/internal/textfile"
)

// escapeLimit is how long the output of a stopped command may stay open.
const escapeLimit = time.Second

func run(ctx context.Context, cmd communicator.Cmd) error {
	cmd.Dir = textfile.Expand(cmd.Dir)
	// os/exec would blame these on the program.
	info, err := os.Stat(cmp.Or(cmd.Dir, "."))
	if err != nil {
		return fmt.Errorf("working directory: %w", err)
	}
	if !info.IsDir() {
		return fmt.Errorf("working directory: %s is not a directory", cmd.Dir)
	}
	c, cleanup, err := command(cmd)
	if err != nil {
		return err
	}
	defer cleanup()
	c.Dir = cmd.Dir
	extra := c.Env
	c.Env = nil
	c.Env = append(c.Environ(), extra...)
	for _, name := range slices.Sorted(maps.Keys(cmd.Env)) {
		c.Env = append(c.Env, name+"="+cmd.Env[name])
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	out := stream.NewOutput(ctx, cmd, fail)
	err = supervise(ctx, c, &pipes{out: out, cmd: cmd, fail: fail})
	if !out.Close() && !errors.Is(err, stream.Cause(ctx)) {
		return stream.Cause(ctx)
	}
	return err
}

// supervise starts c and waits for it, or stops it when ctx ends.
func supervise(ctx context.Context, c *exec.Cmd, p *pipes) error {
	defer p.close()
	if err := p.connect(c); err != nil {
		return err
	}
	stop, err := start(c)
	if err != nil {
		return fmt.Errorf("cannot start the command: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- c.Wait() }()
	select {
	case waitErr := <-exited:
		p.catchUp()
		var cutErr error
		if !p.drain(ctx) {
			cutErr = p.out.LetGo(ctx)
		}
		return cmp.Or(exitError(waitErr, p.out.Tail()), cutErr)
	case <-ctx.Done():
	}
	stopErr := stop(context.WithoutCancel(ctx))
	if stopErr == nil {
		<-exited
		p.catchUp()
		if !p.awaitClosed(escapeLimit) {
			stopErr = proctree.ErrEscaped
		}
	}
	return stream.Stopped(stream.Cause(ctx), stopErr)
}

// writeScript puts text in a file that only its owner can use.
func writeScript(text, extension string) (path string, remove func(), err error) {
	f, err := os.CreateTemp("", "purvey_*"+extension)
	if err != nil {
		return "", nil, err
	}
	remove = func() { _ = os.Remove(f.Name()) }
	_, err = f.WriteString(text)
	if err := errors.Join(err, f.Chmod(0o700), f.Close()); err != nil {
		remove()
		return "", nil, err
	}
	return f.Name(), remove, nil
}

func exitError(waitErr error, stderr string) error {
	exit, ok := errors.AsType[*exec.ExitError](waitErr)
	if !ok {
		return waitErr
	}
	failure := &communicator.ExitError{Stderr: stderr}
	failure.Code, failure.Signal = exitStatus(exit)
	if os.Geteuid() > 0 {
		failure.Hint = stream.SudoHint(stderr)
	}
	return failure
}
