package lifecycle_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/communicator/sshtest"
	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/internal/testhost/testconn"
	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/provisioner"
)

func runners(names ...string) (all []lifecycle.Runner) {
	for _, name := range names {
		all = append(all, lifecycle.Runner{Name: name})
	}
	return all
}

func TestFleetHaltsPastItsBudgetAndGoesOnFromItsCheckpoints(t *testing.T) {
	d := diary{broken: []string{"start c"}}
	step := func(verb string) lifecycle.Step {
		return perInstance(lifecycle.Step{Name: verb}, func(s lifecycle.Scope, t provisioner.Target) error {
			fmt.Fprintln(t.Stdout, verb, "with hunter2")
			fmt.Fprint(t.Stderr, "on ", s.Address)
			return d.note(verb + " " + s.Address)
		})
	}
	fleet := lifecycle.Fleet{Runners: runners("a", "b", "c", "d", "e"), Rollout: lifecycle.Rollout{Batch: 2}, Parallelism: 1}
	fleet.Runners[4].Secrets = []string{"hunter2"}
	results, err := fleet.Run(t.Context(), step("copy"), step("start"))
	require.EqualError(t, err, "c: step 2 (start): broken")
	var outcomes []string
	for i, r := range results {
		outcomes = append(outcomes, fmt.Sprintf("%s %s %d %s%s", r.Name, r.Status, r.Done, r.Reason, r.Output))
		fleet.Runners[i].Start = r.Checkpoint
	}
	assert.Equal(t, []string{
		"a succeeded 2 ", "b succeeded 2 ", "c failed 1 start with (sensitive)\non c\n", "d succeeded 2 ",
		"e skipped 0 the rollout stopped after 1 failure",
	}, outcomes)

	d.take()
	d.broken = nil
	results, err = fleet.Run(t.Context(), step("copy"), step("start"))
	require.NoError(t, err)
	assert.Equal(t, "start c, copy e, start e", d.story())
	assert.Equal(t, lifecycle.Succeeded, results[0].Status)
}

func TestFleetWorksOnABatchOrTenAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for rollout, want := range map[lifecycle.Rollout]time.Duration{
			{}: 3 * time.Minute, {Batch: 15, MaxFailures: 30}: 2 * time.Minute, {Batch: 4, MaxFailures: 4}: 2 * time.Minute,
		} {
			began := time.Now()
			_, err := lifecycle.Fleet{Runners: runners(numbers(30)...), Rollout: rollout}.Run(t.Context(),
				do(func() error { time.Sleep(time.Minute); return errBroken }))
			assert.ErrorIs(t, err, errBroken)
			assert.Equal(t, want, time.Since(began), rollout)
		}
	})
}

func TestFleetSharesOneLoginToABastion(t *testing.T) {
	bastion := sshtest.New(t)
	var dials atomic.Int32
	dialer := testconn.DialerFunc(func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	})
	var own, all strings.Builder
	fleet := lifecycle.Fleet{Rollout: lifecycle.Rollout{Batch: 2}, OnEvent: lifecycle.Printer(&all)}
	for range 3 {
		config := sshtest.New(t).Config()
		config.Bastions, config.Dialer = []connection.Config{bastion.Config()}, dialer
		fleet.Runners = append(fleet.Runners, lifecycle.Runner{Connection: config})
	}
	fleet.Runners[0].OnEvent = lifecycle.Printer(&own)
	_, err := fleet.Run(t.Context(), lifecycle.Step{Provisioner: noop})
	require.NoError(t, err)
	assert.EqualValues(t, 1, dials.Load())
	assert.Equal(t, 3, strings.Count(all.String(), "127.0.0.1 (remote-exec): Starting"))
	assert.Equal(t, 1, strings.Count(own.String(), "Starting"))
}

func TestFleetChecksEveryRunnerFirstAndStopsWhenCancelled(t *testing.T) {
	var d diary
	fleet := lifecycle.Fleet{Runners: runners("a", "b"), Parallelism: 1}
	fleet.Runners[1].When = lifecycle.OnCreateOrUpdate
	results, err := fleet.Run(t.Context(), d.up("ran"))
	assert.ErrorContains(t, err, "b: the runner's When")
	assert.Equal(t, lifecycle.Skipped, results[0].Status)
	assert.Empty(t, d.take())

	fleet.Runners[1].When = lifecycle.OnCreate
	ctx, cancel := context.WithCancel(t.Context())
	results, err = fleet.Run(ctx, do(func() error { cancel(); return nil }))
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, lifecycle.Succeeded, results[0].Status)
	assert.Equal(t, "the fleet was stopped", results[1].Reason)
}

func TestFleetThatFailsAgainTakesNothingMoreDown(t *testing.T) {
	d := diary{broken: []string{"start a"}}
	start := perInstance(lifecycle.Step{}, func(s lifecycle.Scope, _ provisioner.Target) error { return d.note("start " + s.Address) })
	fleet := lifecycle.Fleet{Runners: runners("a", "b", "c", "d", "e"), Rollout: lifecycle.Rollout{Batch: 3}, Parallelism: 1}
	results, err := fleet.Run(t.Context(), start)
	require.ErrorIs(t, err, errBroken)
	for i, r := range results {
		fleet.Runners[i].Start = r.Checkpoint
	}

	d.take()
	_, err = fleet.Run(t.Context(), start)
	require.ErrorIs(t, err, errBroken)
	assert.Equal(t, "start a", d.story())
}
