package main

import (
	"net/http"
	"strconv"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	scriptCommands["date"] = scriptDate
	scriptCommands["answer"] = scriptAnswer
}

// date NAME DAYS sets a variable to the date that many days from now.
func scriptDate(ts *testscript.TestScript, _ bool, args []string) {
	days, err := strconv.Atoi(args[1])
	ts.Check(err)
	ts.Setenv(args[0], time.Now().UTC().AddDate(0, 0, days).Format(time.DateOnly))
}

// answer URL STATUS has the server refuse a URL.
func scriptAnswer(ts *testscript.TestScript, _ bool, args []string) {
	status, err := strconv.Atoi(args[1])
	ts.Check(err)
	scriptServer(ts).Handle(args[0], func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
}
