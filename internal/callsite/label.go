package callsite

import (
	"sync/atomic"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

// A label is half of a Name, with its tags: a line, or a handler. Sites share their
// labels, so there are no more than the program has lines and functions.
type label struct {
	Name
	tags  sqltext.Tags
	ready atomic.Pointer[Ready] // the last that one of a line's stacks has remembered
}

// labelsOf returns the two halves of name. It needs t.mu.
func (t *Table) labelsOf(name Name) (line, handler *label) {
	lineName, handlerName := Name{File: name.File, Func: name.Func}, Name{Action: name.Action}
	if line = t.lines[lineName]; line == nil {
		line = &label{Name: lineName, tags: t.options.Tags}
		if !t.options.OmitCaller && name.File != "" {
			line.tags = line.tags.With(sqltext.NewTag("file", name.File), sqltext.NewTag("func", name.Func))
		}
		t.lines[lineName] = line
	}
	if handler = t.handlers[handlerName]; handler == nil {
		handler = &label{Name: handlerName}
		if !t.options.OmitCaller && name.Action != "" {
			handler.tags = handler.tags.With(sqltext.NewTag("action", name.Action))
		}
		t.handlers[handlerName] = handler
	}
	return line, handler
}

// Name returns the stack's own name, even if it is counted among the other sites.
func (s *Stack) Name() Name { return Name{s.line.File, s.line.Func, s.handler.Action} }

// LineTags returns the pool's fixed tags together with the line's.
func (s *Stack) LineTags() *sqltext.Tags { return &s.line.tags }

// HandlerTags returns the action, if there is one to write.
func (s *Stack) HandlerTags() *sqltext.Tags { return &s.handler.tags }
