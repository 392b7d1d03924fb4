package dblog

import (
	"bytes"
	"errors"

	"github.com/buger/jsonparser"
)

func opensJSON(line []byte) bool {
	return hasPrefix(line, `{"`) && bytes.Contains(line, []byte(`"error_severity":`))
}

var errSeenEnough = errors.New("all wanted keys were seen")

func (r *Reader) readJSON(data []byte, final bool) int {
	n := lineLen(data, final)
	if n == 0 {
		return 0
	}
	var stamp, session, severity, text []byte
	err := jsonparser.ObjectEach(data[:n], func(key, value []byte, _ jsonparser.ValueType, _ int) error {
		switch string(key) {
		case "timestamp":
			stamp = value
		case "session_id":
			session = value
		case "error_severity":
			severity = value
		case "message":
			text = value
		}
		if stamp != nil && session != nil && severity != nil && text != nil {
			return errSeenEnough
		}
		return nil
	})
	if err == nil || errors.Is(err, errSeenEnough) {
		// No escape is shorter than what it stands for, so this works in place.
		text, err = jsonparser.Unescape(text, text)
	}
	if err != nil || severity == nil {
		r.noteDamage(data[:n])
		return n
	}
	if m, ok := r.parseMessage(severity, text); ok {
		at, err := r.clock.parse(stamp)
		r.handle(&m, session, at, err)
	}
	return n
}
