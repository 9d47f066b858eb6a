package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/user"
	"strconv"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/base/text"
)

// An auditLog is the file of connect --audit. Each line is one write, so several processes may share it.
type auditLog struct {
	file *os.File
	warn func(message string)
}

// openAudit returns what records the calls to a server, or nil if no log is wanted.
func (c *connection) openAudit(identifier string) (record relay.SoleCaller, done func(), err error) {
	if c.audit == "" {
		return nil, func() {}, nil
	}
	file, err := os.OpenFile(c.audit, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, nil, fmt.Errorf("--audit: %w", err)
	}
	logger := slog.New(slog.NewJSONHandler(auditLog{file, c.warnOnce}, nil))
	caller := userName()
	machine, _ := os.Hostname() // the line says the rest without it
	record = func(call relay.Call) {
		call.Caller, call.Client, call.Entry = caller, machine, identifier
		if c.bare != nil && call.Endpoint != "" {
			call.Endpoint = identifier // which leaves out a key in the URL
		}
		call.Log(logger)
	}
	return record, func() { _ = file.Close() }, nil // each write has reported its own error
}

func (a auditLog) Write(line []byte) (int, error) {
	if _, err := a.file.Write(text.SafeJSON(line)); err != nil {
		a.warn("a call is missing from the audit log: " + err.Error())
	}
	return len(line), nil
}

func userName() string {
	account, err := user.Current()
	if err != nil {
		return strconv.Itoa(os.Getuid())
	}
	return account.Username
}
