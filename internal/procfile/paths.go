package procfile

import (
	"path/filepath"
	"strconv"
	"strings"
)

// folders reads the PATH[:MODE] words of mkdir.
func (v *value) folders() (folders []Folder) {
	words := v.words(",")
	if len(words) == 0 {
		v.fail("name at least one folder")
	}
	for _, word := range words {
		path, mode, hasMode := word.Cut(":")
		folder := Folder{Path: path, Mode: 0o755}
		if hasMode {
			folder.Mode = v.fileMode(mode.String())
		}
		if text := path.String(); text == "" {
			v.fail("a path is missing; write PATH or PATH:0700")
		} else if text[0] == '-' || text[0] == '~' || strings.ContainsAny(text, "*{") {
			v.fail("write each path in full, with no option, ~, * or {a,b}; parents are made without -p")
		} else if len(text) >= 3 && strings.Trim(text, "01234567") == "" {
			v.fail("write a mode as PATH:%s, or ./%[1]s for a folder of that name", text)
		}
		folders = append(folders, folder)
	}
	return folders
}

func (v *value) fileMode(text string) uint32 {
	bits, err := strconv.ParseUint(text, 8, 12)
	if err != nil || len(text) < 3 {
		v.fail("what follows a colon is an octal mode, as in /data:0700")
	}
	return uint32(bits)
}

func (v *value) umask() *int {
	if v.isNone() {
		return nil
	}
	bits, err := strconv.ParseUint(v.text(), 8, 9)
	if err != nil {
		v.fail("write an octal mask from 000 to 777, such as 027")
	}
	return new(int(bits))
}

func (v *value) template() Template {
	words := v.words(",")
	if len(words) != 2 || words[0].String() == "" || words[1].String() == "" {
		v.fail("write SOURCE DEST, with quotes around a path that holds a blank or a comma")
		return Template{}
	}
	if source := words[0].String(); !words[0].HasVariables() && filepath.Clean(source) == filepath.Clean(words[1].String()) {
		v.fail("DEST is SOURCE, which the first start would overwrite; give it another name")
	}
	return Template{words[0], words[1]}
}
