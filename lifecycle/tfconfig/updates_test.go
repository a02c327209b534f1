package tfconfig_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/internal/testhost/need"
	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/lifecycle/tfconfig"
)

// journal returns the words that steps have added to that file since the last call.
func (p *project) journal() []string {
	name := filepath.Join(p.dir, "journal")
	text, _ := os.ReadFile(name)
	require.NoError(p.t, os.RemoveAll(name))
	return strings.Fields(string(text))
}

func record(word string, lines ...string) string {
	return block(`provisioner "local-exec"`, append(lines, fmt.Sprintf(`command = "echo %s >> journal"`, word))...)
}

func TestUpdateStepsRunOnAChangedInputAndOnlyOnChange(t *testing.T) {
	need.Tool(t, "/bin/sh")
	p := newProject(t, `variable "v" {}
		variable "dir" {}
		`+data("a", "input = var.v", block("connection", `type = "exec"`, `command = ["env"]`),
		record("create"), record("update-${self.input}", "when = update"), record("both", "when = [update, create]"),
		block(`provisioner "file"`, "when = [create, update]", `name = "conf"`, "content = lower(self.input)", `destination = "${var.dir}/conf"`),
		record("restart", "when = [create, update]", `if_changed = ["conf"]`)))
	apply := func(value string) []string {
		p.apply("v="+value, "dir="+p.dir)
		return p.journal()
	}
	assert.Equal(t, []string{"create", "both", "restart"}, apply("a"))
	assert.Empty(t, apply("a"))
	assert.Equal(t, []string{"update-A", "both"}, apply("A"))
	assert.Equal(t, []string{"update-b", "both", "restart"}, apply("b"))
}

func TestWhatAnUpdateRenewsReachesDependentsInTheSameApply(t *testing.T) {
	need.Tool(t, "/bin/sh")
	p := newProject(t, `variable "v" {}
		output "o" { value = terraform_data.b.input }
		`+block(`resource "disk" "a"`, "size = var.v",
		block(`provisioner "local-exec"`, "when = [create, update]", `command = "echo seen-${self.size}"`, `capture = "seen"`))+
		data("b", `input = "${disk.a.seen} ${disk.a.etag}"`))
	etag := func(_ context.Context, s lifecycle.Scope) (lifecycle.Values, error) {
		return lifecycle.Values{"etag": {Text: "etag-" + s.Self.String("size")}}, nil
	}
	p.loader.Resources = map[string]tfconfig.Type{"disk": {
		Required: []string{"size"}, InPlace: []string{"size"}, Attributes: []string{"etag"}, Renewed: []string{"etag"},
		Create: etag, UpdateValues: etag,
	}}
	assert.Equal(t, "seen-1 etag-1", p.apply("v=1").Outputs.String("o"))
	assert.Equal(t, "seen-2 etag-2", p.apply("v=2").Outputs.String("o"))
}

func TestRolloutTakesItsBatchAndBudgetFromVariables(t *testing.T) {
	need.Tool(t, "/bin/sh")
	p := newProject(t, `variable "v" {}
		variable "batch" { default = 1 }
		`+data("a", "count = 4", "input = var.v",
		block("lifecycle", block("rollout", "batch = var.batch", "max_failures = 1")),
		block(`provisioner "local-exec"`, "when = update", `command = "echo ${count.index} >> journal; test ${self.input} != bad"`)))
	p.apply("v=good")
	_, err := p.try("v=bad")
	require.Error(t, err)
	assert.Equal(t, []string{"0", "1"}, p.journal())

	var batches []int
	for _, change := range p.apply("v=better", "batch=2").Plan.Changes {
		batches = append(batches, change.Batch)
	}
	assert.Equal(t, []int{1, 1, 2, 2}, batches)
	_, err = p.try("v=better", "batch=0")
	assert.ErrorContains(t, err, "batch must be 1 or more")
}

func moved(from, to string) string {
	return block("moved", "from = terraform_data."+from, "to = terraform_data."+to)
}

func TestMovedObjectKeepsItsLifeAndRunsNothing(t *testing.T) {
	need.Tool(t, "/bin/sh")
	steps := record("created") + record("destroyed", "when = destroy")
	single := func(name string) string { return data(name, steps) }
	counted := func(name string) string { return data(name, "count = 1", steps) }
	keyed := func(name, key string) string { return data(name, fmt.Sprintf("for_each = toset([%q])", key), steps) }
	for name, c := range map[string]struct{ before, after, address string }{
		"resource":           {keyed("a", "x"), keyed("b", "x") + moved("a", "b"), `b["x"]`},
		"key":                {keyed("a", "x"), keyed("a", "y") + moved(`a["x"]`, `a["y"]`), `a["y"]`},
		"into for_each":      {single("a"), keyed("a", "x") + moved("a", `a["x"]`), `a["x"]`},
		"out of count":       {counted("a"), single("b") + moved("a[0]", "b"), "b"},
		"chain":              {single("a"), single("c") + moved("b", "c") + moved("a", "b"), "c"},
		"resource, then key": {counted("a"), keyed("b", "x") + moved("a", "b") + moved("b[0]", `b["x"]`), `b["x"]`},
		"key, then resource": {counted("a"), keyed("b", "x") + moved("a[0]", `a["x"]`) + moved("a", "b"), `b["x"]`},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, c.before)
			id := p.apply().Actions[0].Values.String("id")
			p.write("main.tf", c.after)
			p.apply()
			assert.Empty(t, p.changes())
			assert.Equal(t, []string{"created"}, p.journal())

			records, err := p.store.Load(t.Context())
			require.NoError(t, err)
			require.Len(t, records, 1)
			assert.Equal(t, []string{id, "terraform_data." + c.address}, []string{records[0].ID, records[0].Address()})
		})
	}
}

func TestMistakenMoveOrRolloutIsRefusedOnLoading(t *testing.T) {
	rollout := func(lines ...string) string {
		return data("a", block("lifecycle", block("rollout", lines...))) + data("b")
	}
	for _, c := range [][2]string{
		{moved("a", "b") + data("a") + data("b"), "main.tf:1: terraform_data.a is moved, but still declared"},
		{moved("a", "b") + moved("a", "c"), "main.tf:5: terraform_data.a is also moved to terraform_data.b"},
		{moved("a[0]", "c[0]") + moved("b", "c[0]"), "main.tf:5: terraform_data.a[0] is also moved to terraform_data.c[0]"},
		{moved("a", "b") + moved("b", "a"), "main.tf:1: the moves of terraform_data.a go round in a circle"},
		{moved("a[0]", "a[1]") + moved("a[1]", "a[0]"), "main.tf:1: the moves of terraform_data.a[0] go round in a circle"},
		{moved("a.id", "b"), "main.tf:2: from must name a resource or an instance"},
		{moved("a", "b[1.5]"), "main.tf:3: to must name a resource or an instance"},
		{block("moved", "from = null_resource.a", "to = terraform_data.a"), "main.tf:1: an object cannot move from the type null_resource to terraform_data"},
		{block("moved", "to = terraform_data.a"), `main.tf:1: Missing required argument: The argument "from"`},
		{rollout("max_failures = 1"), `main.tf:3: Missing required argument: The argument "batch"`},
		{rollout("batch = 0"), "main.tf:4: batch must be 1 or more"},
		{rollout("batch = length(terraform_data.b.id)"), "main.tf:4: a rollout cannot refer to a resource"},
		{data("a", record("x", `if_changed = ["nope"]`)), `"nope"`},
	} {
		_, err := tfconfig.Load(newProject(t, c[0]).dir, nil)
		assert.ErrorContains(t, err, c[1], c[0])
	}
}

func (p *project) tryWith(o lifecycle.Options, vars ...string) (lifecycle.Report, error) {
	g, err := p.graph(vars...)
	require.NoError(p.t, err)
	return g.Apply(p.t.Context(), o)
}

func TestUpdateThatKeepsTheInputSparesWhatFollowsTheOutput(t *testing.T) {
	need.Tool(t, "/bin/sh")
	p := newProject(t, `variable "v" {}
		`+data("a", "input = var.v", record("updated", "when = update"))+
		data("b", "triggers_replace = terraform_data.a.output")+
		data("c", block("lifecycle", "replace_triggered_by = [terraform_data.a.output]")))
	p.apply("v=1")
	report, err := p.tryWith(lifecycle.Options{Update: []string{"terraform_data.a"}}, "v=1")
	require.NoError(t, err)
	assert.Contains(t, report.Plan.String(), "Plan: 1 to update.")
	assert.Equal(t, []string{"updated"}, p.journal())
	assert.ElementsMatch(t, []string{"update a", "replace b", "replace c"}, p.changes("v=2"))
}

// halfDone returns a project whose first step is finished and whose second has failed.
func halfDone(t *testing.T, lines ...string) *project {
	need.Tool(t, "/bin/sh")
	p := newProject(t, token+`variable "v" { default = "1" }
		variable "other" { default = "first" }
		locals {
			install = "echo ${var.v}"
			stamped = "echo ${var.v} ${uuid()} ${timestamp()} ${var.token}"
			both    = { v = var.v, other = var.other }
			placed  = { v = var.v, other = var.other, dir = path.module }
			roles   = { only = var.v, other = var.other }
		}
		`+data("release", "input = var.v")+
		data("a", append(lines, "for_each = { only = var.v }", says(`"test -e fixed # ${var.v} ${var.other}"`))...),
		"t", "echo ${v}")
	_, err := p.try()
	require.ErrorContains(t, err, "step 2")
	p.write("fixed", "")
	return p
}

var resume = lifecycle.Options{Resume: true}

func TestResumeIsRefusedOnlyIfAValueOfAFinishedStepHasChanged(t *testing.T) {
	for _, command := range []string{
		"local.install", "local.stamped", `"echo ${var.v}"`, `"echo ${var.v} ${var.token}"`, `"echo ${each.value}"`,
		`"echo ${local.both.v} ${self.id}"`, `"echo ${terraform_data.release.output}"`, `templatefile("t", { v = var.v })`,
		`"echo ${local.placed.v}"`, `var.token == "" ? "true" : "echo ${local.roles[each.key]}"`,
	} {
		t.Run(command, func(t *testing.T) {
			p := halfDone(t, says(command))
			_, err := p.tryWith(resume, "v=2")
			require.ErrorContains(t, err, "cannot resume: step 1 (local-exec) ran with other values")

			p.write("t", "echo edited ${v}")
			report, err := p.tryWith(resume, "other=second", "token=rotated")
			require.NoError(t, err)
			assert.Contains(t, report.Plan.String(), "1 to resume")
		})
	}
}

func TestResumeIsRefusedIfALocalOfAFinishedStepIsEdited(t *testing.T) {
	for _, command := range []string{"local.install", "local.stamped"} {
		p := halfDone(t, says(command))
		p.write("main.tf", strings.ReplaceAll(text(t, filepath.Join(p.dir, "main.tf")), `"echo `, `"printf `))
		_, err := p.tryWith(resume)
		assert.ErrorContains(t, err, "cannot resume", command)
	}
}

func TestResumeAcceptsANewCredentialAndAStepThatRunsAgain(t *testing.T) {
	p := halfDone(t, block("connection", "password = var.other"), says(`"echo ${var.other}"`))
	_, err := p.tryWith(resume, "other=second")
	require.NoError(t, err)

	p = halfDone(t, "input = var.v", record("${var.v}", "when = [create, update]"))
	_, err = p.tryWith(resume, "v=2")
	require.NoError(t, err)
	assert.Equal(t, []string{"1", "2"}, p.journal())
}
