package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/local"
	"github.com/purvey/purvey/communicator/sshtest"
	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/provisioner"
)

var noop = provisioner.RemoteExec{Inline: []string{"true"}}

func TestRunnerStopsAtAFailureAndResumesFromItsCheckpoint(t *testing.T) {
	d := &diary{broken: []string{"3"}}
	steps := []lifecycle.Step{d.up("1"), d.down("never"), d.up("3"), d.up("4")}
	result, err := lifecycle.Runner{Name: "web"}.Run(t.Context(), steps...)
	require.EqualError(t, err, "web: step 3 (func): broken")
	assert.ErrorAs(t, err, new(*lifecycle.StepError))
	assert.Equal(t, []string{"1", "3"}, d.take())

	d.broken = nil
	var reached []int
	_, err = lifecycle.Runner{Start: result.Checkpoint, OnCheckpoint: func(c lifecycle.Checkpoint) error {
		reached = append(reached, c.Done)
		return nil
	}}.Run(t.Context(), steps...)
	require.NoError(t, err)
	assert.Equal(t, []string{"3", "4"}, d.take())
	assert.Equal(t, []int{3, 4}, reached)

	for failsAt, ran := range [][]string{nil, {"1"}} {
		_, err = lifecycle.Runner{OnCheckpoint: func(c lifecycle.Checkpoint) error {
			if c.Done == failsAt {
				return errBroken
			}
			return nil
		}}.Run(t.Context(), steps...)
		assert.ErrorIs(t, err, errBroken)
		assert.Equal(t, ran, d.take())
	}
}

func TestBadStepIsFoundBeforeTheFirstRuns(t *testing.T) {
	var d diary
	ok := d.up("ran").Provisioner
	for want, step := range map[string]lifecycle.Step{
		"no provisioner":      {},
		"no connection":       {Provisioner: noop},
		"exactly one":         {Provisioner: provisioner.RemoteExec{}},
		"negative":            {Provisioner: ok, Retries: -1},
		"only a destroy step": {Provisioner: ok, Always: true},
		"its When":            {Provisioner: ok, When: 7},
		"its OnFailure":       {Provisioner: ok, OnFailure: 7},
	} {
		_, err := lifecycle.Runner{}.Run(t.Context(), d.up("ran"), step)
		assert.ErrorContains(t, err, want)
		_, err = applyFails(t, graph(d.machine("a"), lifecycle.Resource{Name: "b", Steps: []lifecycle.Step{step}}))
		assert.ErrorContains(t, err, want)
	}
	_, err := lifecycle.Runner{Start: lifecycle.Checkpoint{Done: 2}}.Run(t.Context(), d.up("ran"))
	assert.ErrorContains(t, err, "cannot start after step 2 of 1")
	assert.Empty(t, d.take())
}

func prints(pieces ...string) lifecycle.Step {
	return lifecycle.Step{Provisioner: provisioner.Func(func(_ context.Context, t provisioner.Target) error {
		for _, piece := range pieces {
			if _, err := io.WriteString(t.Stdout, piece); err != nil {
				return err
			}
		}
		return nil
	})}
}

func TestEveryByteOfALongLineIsDelivered(t *testing.T) {
	long := strings.Repeat("日本語", 1<<17)
	var got strings.Builder
	_, err := lifecycle.Runner{OnEvent: func(e lifecycle.Event) {
		if line, ok := e.(lifecycle.Line); ok {
			assert.True(t, utf8.ValidString(line.Text))
			if got.WriteString(line.Text); !line.Partial {
				got.WriteString("|")
			}
		}
	}}.Run(t.Context(), prints("a\r", "\n\nb", "c\n", long))
	require.NoError(t, err)
	assert.Equal(t, "a||bc|"+long+"|", got.String())
}

func TestSecretOutputIsHiddenThenAndLater(t *testing.T) {
	var out strings.Builder
	token := prints("s3cr3t\n")
	token.Capture, token.Secret = "token", true
	result, err := lifecycle.Runner{Name: "web", Secrets: []string{"hunter2"}, OnEvent: lifecycle.Printer(&out)}.Run(t.Context(),
		token, prints("a s3c", "r3t and hun", "ter2"))
	require.NoError(t, err)
	assert.Equal(t, "web (func): Starting step 1\nweb (func): Starting step 2\nweb (func): a (sensitive) and (sensitive)\n", out.String())
	assert.Equal(t, lifecycle.Value{Text: "s3cr3t", Secret: true}, result.Values["token"])
}

func TestContinueOutlastsNeitherACancellationNorAPanic(t *testing.T) {
	var d diary
	ctx, cancel := context.WithCancel(t.Context())
	for want, step := range map[error]lifecycle.Step{
		lifecycle.ErrPanic: do(func() error { panic("boom") }),
		errBroken:          {Prepare: func(lifecycle.Scope, *lifecycle.Step) error { return errBroken }},
	} {
		step.OnFailure = lifecycle.Continue
		_, err := lifecycle.Runner{}.Run(ctx, step, d.up("later"))
		assert.ErrorIs(t, err, want)
	}
	step := do(func() error { cancel(); return errBroken })
	step.OnFailure = lifecycle.Continue
	_, err := lifecycle.Runner{}.Run(ctx, step, d.up("later"))
	assert.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, d.take())
}

func TestRunnerUsesAGivenCommunicatorAndLeavesItOpen(t *testing.T) {
	server := sshtest.New(t)
	conn, err := connection.New(server.Config())
	require.NoError(t, err)
	defer conn.Close()
	_, err = lifecycle.Runner{Communicator: conn}.Run(t.Context(), lifecycle.Step{Provisioner: noop, NewLogin: true})
	require.NoError(t, err)
	assert.NoError(t, conn.Run(t.Context(), communicator.Cmd{Command: "true"}))

	_, err = lifecycle.Runner{Communicator: conn}.Run(t.Context(), lifecycle.Step{Provisioner: noop, Connection: connection.Config{User: "other"}})
	assert.ErrorContains(t, err, "give them a host")
	_, err = lifecycle.Runner{Communicator: local.New()}.Run(t.Context(), lifecycle.Step{Provisioner: noop, NewLogin: true})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestRunnerRefusesAnUnknownHostAndDoesNotRetry(t *testing.T) {
	config := unpinned(sshtest.New(t).Config())
	var out strings.Builder
	result, err := lifecycle.Runner{Connection: config, OnEvent: lifecycle.Printer(&out)}.Run(t.Context(), lifecycle.Step{Provisioner: noop, Retries: 3})
	assert.ErrorAs(t, err, new(*communicator.HostKeyError))
	assert.Equal(t, 1, result.Steps[0].Attempts)
	assert.Contains(t, out.String(), "Login attempt 1 failed")
}

func TestUploadReportsItsEnd(t *testing.T) {
	server := sshtest.New(t)
	for size, want := range map[int]string{10: "10 B", 2 << 10: "2.0 KiB", 3 << 20: "3.0 MiB"} {
		var out strings.Builder
		_, err := lifecycle.Runner{Connection: server.Config(), OnEvent: lifecycle.Printer(&out)}.Run(t.Context(),
			lifecycle.Step{Provisioner: provisioner.File{Content: make([]byte, size), Destination: "f"}})
		require.NoError(t, err)
		assert.Contains(t, out.String(), fmt.Sprintf("(file): Uploaded 1 of 1 files, %s of %[1]s\n", want))
	}
}

func TestCheckpointNamesTheWorkBeforeTheFirstStepStarts(t *testing.T) {
	var stored, atFirstStep lifecycle.Checkpoint
	runner := lifecycle.Runner{OnCheckpoint: func(c lifecycle.Checkpoint) error {
		stored = c
		return nil
	}}
	result, err := runner.Run(t.Context(), perInstance(lifecycle.Step{}, func(lifecycle.Scope, provisioner.Target) error {
		atFirstStep = stored
		return errBroken
	}))
	require.ErrorIs(t, err, errBroken)
	assert.NotEmpty(t, atFirstStep.Work)
	assert.Equal(t, result.Work, atFirstStep.Work)
}
