package tfconfig_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purvey/purvey/internal/testhost/need"
)

const passwords = "variable \"passwords\" {\n sensitive = true\n default = { web = \"hunter2\" }\n}\n"

func TestWhatIsDeclaredNonsensitiveStaysReadable(t *testing.T) {
	need.Tool(t, "/bin/sh")
	p := newProject(t, passwords+data("a", "for_each = nonsensitive(toset(keys(var.passwords)))", block(`provisioner "local-exec"`,
		`command = "echo ${each.key} ${nonsensitive(substr(md5(var.passwords.web), 0, 6))} ${nonsensitive(var.passwords.web)} ${nonsensitive([upper(var.passwords.web)])[0]}"`)))
	p.apply()
	assert.Contains(t, p.printed.String(), "(local-exec): web 2ab963 (sensitive) (sensitive)\n")
}

func TestErrorInsideNonsensitiveHoldsNoSecret(t *testing.T) {
	_, err := newProject(t, passwords+data("a", "input = nonsensitive(tonumber(upper(var.passwords.web)))")).try()
	assert.ErrorContains(t, err, `cannot convert "(sensitive)" to number`)
}

func TestTemplateStringCannotRecurForEver(t *testing.T) {
	_, err := newProject(t, `locals { t = "$${nonsensitive(templatestring(t, { t = t }))}" }
		`+data("a", "input = templatestring(local.t, { t = local.t })")).try()
	assert.ErrorContains(t, err, "templates are nested more than 16 deep")
}

func says(command string, lines ...string) string {
	return block(`provisioner "local-exec"`, append(lines, "command = "+command)...)
}

func TestStoredSecretPartStaysHiddenOnceTheFilesHaveAnother(t *testing.T) {
	need.Tool(t, "/bin/sh")
	login := `{ user = "app", pw = [var.token] }`
	show := says(`"cat conf"`, "when = [create, update]")
	for name, c := range map[string][2]string{
		"update":      {data("a", "input = "+login, show), data("a", "input = "+login, show)},
		"replacement": {data("a", "triggers_replace = "+login, show), data("a", "triggers_replace = "+login, show)},
		"removal":     {data("a", "input = "+login), data("b", show)},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, token+c[0], "conf", "app hunter2\n")
			p.apply()
			p.printed.Reset()
			p.write("main.tf", token+c[1])
			p.apply("token=rotated")
			assert.Contains(t, p.printed.String(), ": app (sensitive)\n")
		})
	}
}
