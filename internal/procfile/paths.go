package procfile

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"tend/internal/shellwords"
)

// addFolders reads the paths of mkdir or chown.
func (v *value) addFolders(action FolderAction) {
	e := v.entry
	words := v.words(",")
	if v.isWrittenAsNone() {
		e.Folders = slices.DeleteFunc(slices.Clone(e.Folders), func(f Folder) bool { return f.Action == action })
		return
	}
	if len(words) == 0 {
		v.fail("name at least one folder")
	}
	for _, word := range words {
		if _, _, found := word.Cut(":"); found && action == Chown {
			v.fail("name only folders; they are given to the entry's user")
		}
		path, mode := v.pathAndMode(word)
		text := path.String()
		switch {
		case text == "":
			v.fail("a path is missing; write PATH or PATH:0700")
		case text[0] == '-' || text[0] == '~' || strings.ContainsAny(text, "*{"):
			v.fail("write each path in full, with no option, ~, * or {a,b}; parents are made without -p")
		case len(text) >= 3 && strings.Trim(text, "01234567") == "":
			v.fail("write a mode as PATH:%s, or ./%[1]s for a folder of that name", text)
		}
		e.Folders = extend(v, e.Folders, Folder{Action: action, Path: path, Mode: mode, IsWholeLine: len(words) == 1 && !mode.Written})
	}
}

// pathAndMode reads PATH or PATH:MODE.
func (v *value) pathAndMode(word shellwords.Value) (shellwords.Value, Mode) {
	path, mode, written := word.Cut(":")
	bits, err := strconv.ParseUint(mode.String(), 8, 12)
	if written && (err != nil || len(mode.String()) < 3) {
		v.fail("what follows a colon is an octal mode, as in /data:0700")
	}
	return path, Mode{uint32(bits), written}
}

// marker reads the path of a creates setting, and leaves it unexpanded. It returns nil if the value is written as none.
func (v *value) marker() *shellwords.Value {
	if v.isWrittenAsNone() {
		return nil
	}
	return v.deferred()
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

func (v *value) template() (t Template) {
	words := v.words(",")
	if len(words) == 2 {
		t.Source = words[0]
		t.Dest, t.Mode = v.pathAndMode(words[1])
	}
	source, dest := t.Source.String(), t.Dest.String()
	switch {
	case source == "" || dest == "":
		v.fail("write SOURCE DEST or SOURCE DEST:0640, with quotes around a path that holds a blank or a comma")
	case !t.Source.HasVariables() && filepath.Clean(source) == filepath.Clean(dest):
		v.fail("DEST is SOURCE, which the first start would overwrite; give it another name")
	}
	return t
}

func (v *value) addTemplate() {
	if v.isNone() {
		v.entry.Templates = nil
		return
	}
	v.entry.Templates = extend(v, v.entry.Templates, v.template())
}

func (v *value) addEnvFile() {
	if v.isWrittenAsNone() {
		v.entry.EnvFiles = nil
		return
	}
	v.entry.EnvFiles = extend(v, v.entry.EnvFiles, v.deferred())
}
