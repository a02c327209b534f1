package lifecycle_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/communicator/sshtest"
	"github.com/purvey/purvey/internal/testhost/need"
	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/lifecycle/state"
	"github.com/purvey/purvey/provisioner"
)

// halfMaker makes "app" in dir, and then fails unless "fixed" is there. It adds
// a byte to "runs" each time.
func halfMaker(t *testing.T, dir string) lifecycle.Step {
	need.Tool(t, "/bin/sh")
	return lifecycle.Step{Provisioner: provisioner.LocalExec{Command: "printf x >>runs; mkdir -p app; test -e fixed", WorkingDir: dir}}
}

func runs(dir string) int {
	text, _ := os.ReadFile(filepath.Join(dir, "runs")) // missing if it never ran
	return len(text)
}

func fix(t *testing.T, dir string) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, "fixed"), nil, 0o600))
}

func TestStepThatBeganIsNotSkippedForItsOwnRemains(t *testing.T) {
	for name, c := range map[string]struct {
		creates, unless string
		when            lifecycle.When
		again           lifecycle.Options
	}{
		"Creates":      {creates: "app"},
		"Unless":       {unless: "test -d app"},
		"in a resume":  {creates: "app", again: lifecycle.Options{Resume: true}},
		"in an update": {creates: "app", when: lifecycle.OnUpdate},
		"in a destroy": {creates: "app", when: lifecycle.OnDestroy, again: lifecycle.Options{Destroy: true}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			step := halfMaker(t, dir)
			step.Creates, step.Unless, step.When = c.creates, c.unless, c.when
			g := graph(lifecycle.Resource{Name: "web", Steps: []lifecycle.Step{step}})
			if c.when != lifecycle.OnCreate {
				apply(t, g)
				g.Resources[0].Inputs = values("v", "2")
			}
			for range 2 {
				_, err := g.Apply(t.Context(), c.again)
				require.Error(t, err)
			}
			fix(t, dir)
			applyWith(t, g, c.again)
			assert.Equal(t, 3, runs(dir))

			g.Resources[0].Triggers = values("image", "2")
			apply(t, g)
			assert.Equal(t, 3, runs(dir), "once it has succeeded, its guard holds again")
		})
	}
}

func TestGuardedStepIsSavedAsBegunBeforeItStarts(t *testing.T) {
	need.Tool(t, "/bin/sh")
	made := filepath.Join(t.TempDir(), "app")
	g := graph()
	var atKill []state.Record
	step := do(func() error {
		atKill = records(t, g.State)
		return os.MkdirAll(made, 0o700)
	})
	step.Creates = made
	g.Resources = []lifecycle.Resource{{Name: "web", Steps: []lifecycle.Step{step}}}
	apply(t, g)
	left := atKill
	for _, o := range []lifecycle.Options{{}, {Resume: true}} {
		g.State = storeOf(t, left)
		actions := applyWith(t, g, o).Actions
		assert.Equal(t, lifecycle.Succeeded, actions[len(actions)-1].Steps[0].Status)
	}
}

func TestBegunStepOutlivesAReplacementThatCouldNotBeMade(t *testing.T) {
	var d diary
	dir := t.TempDir()
	web := d.machine("web")
	web.Steps = []lifecycle.Step{halfMaker(t, dir)}
	web.Steps[0].Creates = "app"
	g := graph(web)
	_, _ = applyFails(t, g)
	d.broken = []string{"create web"}
	_, _ = applyFails(t, g)

	d.broken = nil
	fix(t, dir)
	g.Resources[0].Steps = append([]lifecycle.Step{d.up("inserted")}, web.Steps...)
	apply(t, g)
	assert.Equal(t, 2, runs(dir))
	assert.Equal(t, []string{"web"}, listing(t, g.State))
}

func TestGuardWhoseStepNeverBeganStillHolds(t *testing.T) {
	d := diary{broken: []string{"first"}}
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "app"), 0o700))
	step := halfMaker(t, dir)
	step.Creates = "app"
	g := graph(lifecycle.Resource{Name: "web", Steps: []lifecycle.Step{d.up("first"), step}})
	_, _ = applyFails(t, g)
	d.broken = nil
	applyWith(t, g, lifecycle.Options{Resume: true})
	assert.Zero(t, runs(dir))
}

func TestGuardHoldsOnAMachineWhereItsStepNeverBegan(t *testing.T) {
	failed, done := sshtest.New(t), sshtest.New(t)
	require.NoError(t, os.Mkdir(filepath.Join(done.Home, "app"), 0o700))
	step := lifecycle.Step{Creates: "app", Provisioner: provisioner.RemoteExec{Inline: []string{"mkdir -p app", "false"}}}
	g := graph(on(failed.Config(), step))
	_, _ = applyFails(t, g)
	g.Resources[0] = on(done.Config(), step)
	assert.Equal(t, "app exists", apply(t, g).Actions[1].Steps[0].Reason)
}

func TestRunnersCheckpointRemembersABegunStep(t *testing.T) {
	dir := t.TempDir()
	step := halfMaker(t, dir)
	step.Creates = "app"
	_, err := lifecycle.Runner{OnCheckpoint: func(c lifecycle.Checkpoint) error {
		if c.Pending.Begun != nil {
			return errBroken
		}
		return nil
	}}.Run(t.Context(), step)
	require.ErrorIs(t, err, errBroken)
	assert.Zero(t, runs(dir), "it must not start unless that is recorded")

	failed, err := lifecycle.Runner{}.Run(t.Context(), step)
	require.Error(t, err)
	text, err := json.Marshal(failed)
	require.NoError(t, err)
	var stored lifecycle.Result
	require.NoError(t, json.Unmarshal(text, &stored))
	assert.EqualError(t, stored.Steps[0].Err, "exit status 1")

	fix(t, dir)
	result, err := lifecycle.Runner{Start: stored.Checkpoint}.Run(t.Context(), step)
	require.NoError(t, err)
	assert.Equal(t, 2, runs(dir))
	assert.Equal(t, lifecycle.Checkpoint{Done: 1}, result.Checkpoint)
}

func TestEmbeddingAProvisionerKeepsWhereItsGuardsLook(t *testing.T) {
	type wrapped struct{ provisioner.LocalExec }
	dir := t.TempDir()
	fix(t, dir)
	step := lifecycle.Step{Provisioner: wrapped{halfMaker(t, dir).Provisioner.(provisioner.LocalExec)}, Creates: "app"}
	_, err := lifecycle.Runner{}.Run(t.Context(), step, step)
	require.NoError(t, err)
	assert.Equal(t, 1, runs(dir))
}

func TestEarlierStepWithTheSameGuardDoesNotAnswerForTheOneThatFailed(t *testing.T) {
	dir := t.TempDir()
	download := lifecycle.Step{Creates: "app", Provisioner: provisioner.LocalExec{Command: "true", WorkingDir: dir}}
	install := halfMaker(t, dir)
	install.Creates = "app"
	g := graph(lifecycle.Resource{Name: "web", Steps: []lifecycle.Step{download, install}})
	for range 2 {
		_, _ = applyFails(t, g)
	}
	assert.Equal(t, 2, runs(dir))

	fix(t, dir)
	g.Resources[0].Steps = []lifecycle.Step{install}
	apply(t, g)
	applyWith(t, g, lifecycle.Options{Replace: []string{"web"}})
	assert.Equal(t, 3, runs(dir), "it has succeeded in another place in the list, so its guard holds again")
}

func TestGuardHoldsInADirectoryWhereItsStepNeverBegan(t *testing.T) {
	done, failed := t.TempDir(), t.TempDir()
	fix(t, done)
	steps := []lifecycle.Step{halfMaker(t, done), halfMaker(t, failed)}
	steps[0].Creates, steps[1].Creates = "app", "app"
	g := graph(lifecycle.Resource{Name: "web", Steps: steps})
	_, _ = applyFails(t, g)
	fix(t, failed)
	apply(t, g)
	assert.Equal(t, 1, runs(done))
	assert.Equal(t, 2, runs(failed))
}

func TestStepThatBeganIsNotSkippedOnceItsDirectoryIsMended(t *testing.T) {
	wrong, right := t.TempDir(), t.TempDir()
	fix(t, right)
	web := func(dir string) lifecycle.Resource {
		step := halfMaker(t, dir)
		step.Creates = filepath.Join(wrong, "app")
		return lifecycle.Resource{Name: "web", Steps: []lifecycle.Step{step}}
	}
	g := graph(web(wrong))
	_, _ = applyFails(t, g)
	g.Resources[0] = web(right)
	apply(t, g)
	assert.Equal(t, 1, runs(right))
	assert.True(t, records(t, g.State)[0].Pending.IsZero())
}
