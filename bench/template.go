package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// template compares the CPU of a whole boot that fills in one large template with that of envsubst.
func template() {
	const variables, size = 100_000, 4_000_000
	for _, shape := range []struct{ name, dest, piece, setting string }{
		{name: "one on each line", dest: "out.conf", piece: "%s = ${NAME%d};\n"},
		{name: "in YAML's quotes", dest: "out.yaml", piece: "%s: \"${NAME%d}\"\n"},
		{name: "in YAML's quotes, one in ten a secret", dest: "out.yaml", piece: "%s: \"${NAME%d}\"\n", setting: "secret = NAME7"},
		{name: "all in one word", dest: "out.conf", piece: "%s/${NAME%d}"},
	} {
		fmt.Printf("A template of 4 MB with 100,000 variables, %s: CPU\n", shape.name)
		var text strings.Builder
		padding := strings.Repeat("k", size/variables-len(fmt.Sprintf(shape.piece, "", 0)))
		for i := range variables {
			fmt.Fprintf(&text, shape.piece, padding, i%10)
		}
		source, dest := scratch+"/template", scratch+"/"+shape.dest
		check(os.WriteFile(source, []byte(text.String()), 0o644))

		contenders := eachBuild(func(b build) float64 {
			os.Remove(dest)
			cmd := asInit(b.path, "-f", "-")
			cmd.Stdin = strings.NewReader(fmt.Sprintf("a: true\n once = true\n template = %s %s\n %s", source, dest, shape.setting))
			return cpuOfFilling(cmd)
		})
		if have("envsubst") {
			contenders = append(contenders, contender{"envsubst", func() float64 {
				in, out := must(os.Open(source)), must(os.Create(dest))
				defer in.Close()
				defer out.Close()
				cmd := asInit("envsubst")
				cmd.Stdin, cmd.Stdout = in, out
				return cpuOfFilling(cmd)
			}})
		}
		compare("ms", 3**rounds, contenders...)
	}
}

// cpuOfFilling runs a command with the template's variables, and returns its CPU in milliseconds.
func cpuOfFilling(cmd *exec.Cmd) float64 {
	for i, value := range []string{"8080", "db", "true", "512m", "app.test", "/srv/app", "::1", "a b c", "me@a.org", "en_US"} {
		cmd.Env = append(cmd.Env, fmt.Sprintf("NAME%d=%s", i, value))
	}
	return cpuOf(cmd)
}
