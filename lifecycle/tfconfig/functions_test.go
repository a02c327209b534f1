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

func TestKeysOfASensitiveMapAreHiddenWhereverTheyBecomeText(t *testing.T) {
	need.Tool(t, "/bin/sh")
	for _, kind := range []string{"any", "map(string)"} {
		for _, command := range []string{
			`"%{ for k, v in var.tokens }echo adding ${k};%{ endfor }"`,
			`join(";", [for k, v in var.tokens : "echo adding ${k} ${base64encode(v)}"])`,
			`join(";", [for m in [var.tokens] : join(";", [for k, v in m : "echo adding ${upper(k)}"])])`,
			`templatefile("t", { tokens = var.tokens })`,
			`trimspace(templatefile("t", { tokens = var.tokens }))`,
			`"echo adding '${jsonencode(var.tokens)}' | tr -d '{}'"`,
		} {
			tokens := block(`variable "tokens"`, "sensitive = true", "type = "+kind, `default = { "sk-live" = "alice" }`)
			p := newProject(t, tokens+data("a", says(command)), "t", "%{ for k, v in tokens }echo adding ${k};%{ endfor }")
			p.apply()
			assert.Contains(t, p.printed.String(), "(local-exec): adding ", command)
			assert.NotRegexp(t, "(?i)sk-live|alice|YWxpY2U", p.printed.String(), command)
		}
	}
}

func TestNamesAndIndexesInASensitiveValueStayReadable(t *testing.T) {
	need.Tool(t, "/bin/sh")
	p := newProject(t, passwords+
		block(`variable "login"`, "sensitive = true", "type = object({ user = string })", `default = { user = "alice" }`)+
		data("a", says(`join(";", [for k, v in var.login : "echo ${k}=${v}"])`),
			says(`join(";", [for i, v in values(var.login) : "echo ${i}=${v}"])`),
			says(`"echo web ${nonsensitive(join("", [for k, v in var.passwords : k]))} # ${jsonencode(var.passwords)}"`)))
	p.apply()
	for _, line := range []string{"user=(sensitive)", "0=(sensitive)", "web web"} {
		assert.Contains(t, p.printed.String(), "(local-exec): "+line+"\n")
	}
}
