package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { scriptCommands["forge"] = scriptForge }

// forge FROM TO OLD NEW replaces OLD in each member of a file of evidence, and seals the result anew.
func scriptForge(ts *testscript.TestScript, _ bool, args []string) {
	from, err := zip.OpenReader(ts.MkAbs(args[0]))
	ts.Check(err)
	defer from.Close()
	var forged bytes.Buffer
	to := zip.NewWriter(&forged)
	for _, member := range from.File {
		data, err := fs.ReadFile(from, member.Name)
		ts.Check(err)
		w, err := to.CreateHeader(&zip.FileHeader{Name: member.Name})
		ts.Check(err)
		_, err = w.Write([]byte(strings.ReplaceAll(string(data), args[2], args[3])))
		ts.Check(err)
	}
	ts.Check(to.SetComment(from.Comment))
	ts.Check(to.Close())
	unsealed := forged.Bytes()[:forged.Len()-2*sha256.Size]
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), fmt.Appendf(unsealed, "%x", sha256.Sum256(unsealed)), 0o600))
}
