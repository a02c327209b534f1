package lifecycle_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/sshtest"
	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/lifecycle/state"
	"github.com/purvey/purvey/provisioner"
)

func TestUpdateStepsRunOnTheLivingObject(t *testing.T) {
	var d diary
	web := d.machine("web")
	web.Steps = []lifecycle.Step{
		d.each(lifecycle.OnCreate, "install"), d.each(lifecycle.OnCreateOrUpdate, "configure"),
		d.each(lifecycle.OnUpdate, "reload"), d.each(lifecycle.OnDestroy, "drain"),
	}
	g := graph(web)
	id := apply(t, g).Actions[0].Values["id"]
	assert.Equal(t, []string{"create web", "install", "configure"}, d.take())

	g.Resources[0].Inputs = values("port", "80")
	report := apply(t, g)
	assert.Equal(t, `  ~ web: update (input "port" changed)
      port = "80"
      update step 2 (configure)
      update step 3 (reload)
Plan: 1 to update.`, report.Plan.String())
	assert.Equal(t, []string{"update web", "configure", "reload"}, d.take())
	assert.Equal(t, id, report.Actions[0].Values["id"])
	assert.True(t, plan(t, g).Empty())
}

func TestUpdateCanBeAskedFor(t *testing.T) {
	var d diary
	g := graph(lifecycle.Resource{Name: "web", Keys: keys("a", "b"), Steps: []lifecycle.Step{d.each(lifecycle.OnUpdate, "reload")}}, lifecycle.Resource{Name: "bare"})
	apply(t, g)
	applyWith(t, g, lifecycle.Options{Update: []string{"web[b]"}})
	assert.Equal(t, []string{"reload b"}, d.take())
	applyWith(t, g, lifecycle.Options{Update: []string{"web"}})
	assert.ElementsMatch(t, []string{"reload a", "reload b"}, d.take())

	for address, want := range map[string]string{"web[c]": "no instance or resource web[c] to update", "bare": "neither an Update function nor update steps"} {
		_, err := g.Apply(t.Context(), lifecycle.Options{Update: []string{address}})
		assert.ErrorContains(t, err, want)
	}
}

func TestFailedUpdateKeepsTheOldInputsAndIsTriedAgainEvenIfTheyAreSetBack(t *testing.T) {
	var d diary
	g := graph(lifecycle.Resource{Name: "web", Inputs: values("v", "1"), Steps: []lifecycle.Step{
		perInstance(lifecycle.Step{When: lifecycle.OnUpdate}, func(s lifecycle.Scope, _ provisioner.Target) error {
			return d.note("deploy " + s.Self.String("v"))
		}),
	}})
	apply(t, g)
	g.Resources[0].Inputs, d.broken = values("v", "2"), []string{"deploy 2"}
	_, _ = applyFails(t, g)
	_, _ = applyFails(t, g)
	assert.Equal(t, []string{"web"}, listing(t, g.State))
	assert.Equal(t, values("v", "1"), records(t, g.State)[0].Inputs)

	g.Resources[0].Inputs = values("v", "1")
	assert.Equal(t, []string{"its last change did not finish"}, apply(t, g).Plan.Changes[0].Reasons)
	assert.Equal(t, []string{"deploy 2", "deploy 2", "deploy 1"}, d.take())
	assert.True(t, plan(t, g).Empty())
}

func TestValuesOfAnUpdateReachDependentsAndTheRestStayKnown(t *testing.T) {
	vm := lifecycle.Resource{
		Name: "vm", Renewed: []string{"ip"},
		Create: func(context.Context, lifecycle.Scope) (lifecycle.Values, error) {
			return values("ip", "old", "zone", "z"), nil
		},
		UpdateValues: func(context.Context, lifecycle.Scope) (lifecycle.Values, error) {
			return values("ip", "new", "zone", "z"), nil
		},
		Steps: []lifecycle.Step{perInstance(lifecycle.Step{When: lifecycle.OnCreateOrUpdate, Capture: "token"}, func(s lifecycle.Scope, t provisioner.Target) error {
			_, err := fmt.Fprint(t.Stdout, "for ", s.Self.String("ip"))
			return err
		})},
	}
	g := graph(vm, reader("dns", "vm", "ip"), reader("user", "vm", "token"), reader("disk", "vm", "zone"))
	apply(t, g)
	g.Resources[0].Inputs = values("size", "large")
	assert.Contains(t, apply(t, g).Plan.String(), "Plan: 1 to update, 2 to replace.")
	stored, err := g.Stored(t.Context())
	require.NoError(t, err)
	dns, _ := stored.Object("dns")
	user, _ := stored.Object("user")
	assert.Equal(t, "new, for new", dns.Values.String("ip")+", "+user.Values.String("token"))

	g.Resources[0].UpdateValues = func(context.Context, lifecycle.Scope) (lifecycle.Values, error) { return values("zone", "y"), nil }
	_, err = g.Apply(t.Context(), lifecycle.Options{Update: []string{"vm"}})
	assert.ErrorContains(t, err, `UpdateValues changed "zone", which the plan took as known: add it to Renewed`)
}

func TestBadUpdateSettingsAreRefused(t *testing.T) {
	named := func(name string, when lifecycle.When, ifChanged ...string) lifecycle.Step {
		return lifecycle.Step{Name: name, When: when, IfChanged: ifChanged, Provisioner: prints().Provisioner}
	}
	for want, r := range map[string]lifecycle.Resource{
		"no create step has that name": {Steps: []lifecycle.Step{named("files", lifecycle.OnUpdate), named("restart", lifecycle.OnCreate, "files")}},
		"step 2 of that name does not": {Steps: []lifecycle.Step{named("restart", lifecycle.OnCreate, "files"), named("files", lifecycle.OnCreate)}},
		"both Update and UpdateValues": {Update: deleteVM, UpdateValues: launchVM},
		"Renewed go together":          {UpdateValues: launchVM},
		`"id" cannot be renewed`:       {UpdateValues: launchVM, Renewed: []string{"id"}},
		"MaxFailures needs a Batch":    {Rollout: lifecycle.Rollout{MaxFailures: 1}},
		"cannot be negative":           {Rollout: lifecycle.Rollout{Batch: -1}},
	} {
		r.Name = "web"
		assert.ErrorContains(t, graph(r).Validate(), want)
	}
}

func TestResumeAcceptsAMendedFailedStep(t *testing.T) {
	var d diary
	g := graph(lifecycle.Resource{Name: "web", Steps: []lifecycle.Step{d.up("first"), command("exit 1"), command("exit 2")}})
	_, _ = applyFails(t, g)
	g.Resources[0].Steps = []lifecycle.Step{d.up("first"), command("exit 0"), d.up("last")}
	applyWith(t, g, lifecycle.Options{Resume: true})
	assert.Equal(t, []string{"first", "last"}, d.take())
	assert.Equal(t, []string{"web"}, listing(t, g.State))
}

func TestResumeWithNewInputsAlsoRunsTheUpdateStepsThatAreBehind(t *testing.T) {
	d := diary{broken: []string{"start"}}
	g := graph(lifecycle.Resource{Name: "web", Steps: []lifecycle.Step{
		d.each(lifecycle.OnCreate, "install"), d.each(lifecycle.OnCreateOrUpdate, "configure"), d.each(lifecycle.OnCreate, "start"),
	}})
	_, _ = applyFails(t, g)
	d.take()
	g.Resources[0].Inputs, d.broken = values("port", "80"), nil
	assert.Contains(t, applyWith(t, g, lifecycle.Options{Resume: true}).Plan.String(), "update step 2 (configure)\n      create step 3 (start)")
	assert.Equal(t, []string{"configure", "start"}, d.take())
	assert.True(t, plan(t, g).Empty())
}

// A service has files to deliver, and two steps that answer a change in them.
type service struct {
	diary
	wanted, delivered string
	afterDelivery     func()
}

func (s *service) steps() []lifecycle.Step {
	files := lifecycle.Step{When: lifecycle.OnCreateOrUpdate, Name: "files", Provisioner: provisioner.Func(func(_ context.Context, t provisioner.Target) error {
		if s.delivered == s.wanted {
			t.Changed(communicator.Changes{})
			return nil
		}
		s.delivered = s.wanted
		t.Changed(communicator.Changes{Changed: []string{"app.conf"}})
		if s.afterDelivery != nil {
			s.afterDelivery()
		}
		return nil
	})}
	restart, notify := s.each(lifecycle.OnCreateOrUpdate, "restart"), s.each(lifecycle.OnCreateOrUpdate, "notify")
	restart.IfChanged, notify.IfChanged = []string{"files"}, []string{"files"}
	return []lifecycle.Step{files, restart, notify}
}

var updateWeb = lifecycle.Options{Update: []string{"web"}}

func TestOwedStepRunsUntilItHasSucceededAndThenNoMore(t *testing.T) {
	s := new(service)
	g := graph(lifecycle.Resource{Name: "web", Steps: s.steps()})
	apply(t, g)
	s.take()
	assert.Equal(t, "files changed nothing", applyWith(t, g, updateWeb).Actions[0].Steps[1].Reason)
	assert.Empty(t, s.take())

	s.wanted, s.broken = "2", []string{"notify"}
	_, err := g.Apply(t.Context(), updateWeb)
	require.Error(t, err)
	s.broken = nil
	apply(t, g)
	assert.Equal(t, []string{"restart", "notify", "notify"}, s.take())
	assert.Zero(t, records(t, g.State)[0].Pending)
}

func TestReplacementInheritsAnOwedStepAndAlwaysRunsOneThatIsAlsoForUpdates(t *testing.T) {
	s := &service{wanted: "1", diary: diary{broken: []string{"restart"}}}
	g := graph(lifecycle.Resource{Name: "web", Steps: s.steps()})
	g.Resources[0].Steps[1].When = lifecycle.OnCreate
	_, _ = applyFails(t, g)
	s.broken = nil
	apply(t, g)
	assert.Equal(t, []string{"restart", "restart", "notify"}, s.take())

	applyWith(t, g, lifecycle.Options{Replace: []string{"web"}})
	assert.Equal(t, []string{"notify"}, s.take())
}

func TestOwedStepSurvivesAKillAndARenamingOfWhatItWatches(t *testing.T) {
	s := new(service)
	g := graph(lifecycle.Resource{Name: "web", Steps: s.steps()})
	apply(t, g)
	var atKill []state.Record
	s.wanted, s.afterDelivery = "2", func() { atKill = records(t, g.State) }
	applyWith(t, g, updateWeb)
	s.take()

	for _, name := range []string{"files", "config"} {
		steps := g.Resources[0].Steps
		steps[0].Name, steps[1].IfChanged, steps[2].IfChanged = name, []string{name}, []string{name}
		g.State = storeOf(t, atKill)
		apply(t, g)
		assert.Equal(t, []string{"restart", "notify"}, s.take())
		assert.True(t, plan(t, g).Empty())
	}
}

func TestOwedStepThatFailedUnderContinueIsPlannedAgain(t *testing.T) {
	s := &service{wanted: "1", diary: diary{broken: []string{"restart"}}}
	g := graph(lifecycle.Resource{Name: "web", Steps: s.steps()})
	g.Resources[0].Steps[1].OnFailure = lifecycle.Continue
	apply(t, g)
	s.broken = nil
	assert.Equal(t, []string{"step 2 (restart) is owed"}, apply(t, g).Plan.Changes[0].Reasons)
	assert.Equal(t, []string{"restart", "notify", "restart"}, s.take())
	assert.True(t, plan(t, g).Empty())
}

func TestRunnerCarriesAnOwedStepIntoARunFromTheTop(t *testing.T) {
	s := &service{wanted: "1", diary: diary{broken: []string{"restart"}}}
	failed, err := lifecycle.Runner{When: lifecycle.OnUpdate}.Run(t.Context(), s.steps()...)
	require.Error(t, err)
	s.broken = nil
	result, err := lifecycle.Runner{When: lifecycle.OnUpdate, Start: lifecycle.Checkpoint{Pending: failed.Pending}}.Run(t.Context(), s.steps()...)
	require.NoError(t, err)
	assert.Equal(t, []string{"restart", "restart", "notify"}, s.take())
	assert.Zero(t, result.Pending)
}

func TestStepCountsAsChangedUnlessEveryAttemptSaysOtherwise(t *testing.T) {
	attempts := 0
	secondFindsItDone := provisioner.Func(func(_ context.Context, t provisioner.Target) error {
		t.Changed(communicator.Changes{})
		attempts++
		return map[int]error{1: errBroken}[attempts]
	})
	result, err := lifecycle.Runner{}.Run(t.Context(), prints(), lifecycle.Step{Provisioner: secondFindsItDone, Retries: 1}, lifecycle.Step{Provisioner: secondFindsItDone})
	require.NoError(t, err)
	assert.Equal(t, []bool{true, true, false}, []bool{result.Steps[0].Changed, result.Steps[1].Changed, result.Steps[2].Changed})
}

func TestUploadSaysWhatItChangedInItsResultAndItsEvents(t *testing.T) {
	var out strings.Builder
	runner := lifecycle.Runner{Connection: sshtest.New(t).Config(), Secrets: []string{"hunter2"}, OnEvent: lifecycle.Printer(&out)}
	files := fstest.MapFS{"a": {Data: []byte("1")}, "hunter2": {Data: []byte("1")}}
	upload := func() lifecycle.StepResult {
		out.Reset()
		result, err := runner.Run(t.Context(), lifecycle.Step{Provisioner: provisioner.File{FS: files, Destination: "app"}})
		require.NoError(t, err)
		return result.Steps[0]
	}
	assert.True(t, upload().Changed)
	assert.Contains(t, out.String(), "Uploaded 2 of 2 files, 2 B of 2 B\n(file): Added 2 files and 1 directory\n")

	assert.False(t, upload().Changed)
	assert.Regexp(t, "Uploaded 0 of 2 files; the host had the rest\n$", out.String())

	files["hunter2"].Data = []byte("2")
	assert.Equal(t, &communicator.Changes{Changed: []string{"app/(sensitive)"}}, upload().Changes)
	assert.Contains(t, out.String(), "Uploaded 1 of 2 files; the host had the rest\n(file): Changed 1 file\n")
}

func TestResumeReplacesTheWatchersOfWhatItFinishesOrUpdates(t *testing.T) {
	d := diary{}
	watcher := func(name, value string) lifecycle.Resource {
		changed := func(before, after lifecycle.Instance) bool { return !before.Value(value).Equal(after.Value(value)) }
		return lifecycle.Resource{
			Name: name, DependsOn: []string{"src"}, CreateBeforeDestroy: true, Steps: []lifecycle.Step{d.up(name)},
			ReplaceTriggeredBy: []lifecycle.Watch{{Address: "src", Changed: changed}},
		}
	}
	g := graph(
		lifecycle.Resource{Name: "src", Inputs: values("port", "80", "zone", "a"), Steps: []lifecycle.Step{d.up("src")}},
		watcher("by id", "id"), watcher("by port", "port"), watcher("by zone", "zone"),
	)
	apply(t, g)
	g.Resources[0].Triggers, d.broken = values("v", "2"), []string{"src"}
	_, _ = applyFails(t, g)
	d.take()

	g.Resources[0].Inputs, d.broken = values("port", "81", "zone", "a"), nil
	applyWith(t, g, lifecycle.Options{Resume: true})
	assert.ElementsMatch(t, []string{"src", "by id", "by port"}, d.take())
	assert.True(t, plan(t, g).Empty())
}

func TestOwedUpdateStepOutlastsAReplacementInWhichAnotherFollowerSucceeds(t *testing.T) {
	for name, wanted := range map[string]string{"same files": "2", "files changed again": "3"} {
		t.Run(name, func(t *testing.T) {
			s := &service{wanted: "1"}
			g := graph(lifecycle.Resource{Name: "web", Steps: s.steps()})
			g.Resources[0].Steps[1].When = lifecycle.OnUpdate
			apply(t, g)
			require.True(t, plan(t, g).Empty(), "a change at creation is owed to no update step")

			s.wanted, s.broken = "2", []string{"restart"}
			_, err := g.Apply(t.Context(), updateWeb)
			require.Error(t, err)
			s.wanted, s.broken = wanted, nil
			applyWith(t, g, lifecycle.Options{Replace: []string{"web"}})
			s.take()
			apply(t, g)
			assert.Equal(t, []string{"restart"}, s.take())
			assert.Zero(t, records(t, g.State)[0].Pending)
		})
	}
}
