package dblog

import (
	"bytes"
	"regexp"
	"slices"
)

// The columns of a csvlog that matter. Versions differ only in later ones.
const (
	csvTime     = 0
	csvSession  = 5
	csvSeverity = 11
	csvState    = 12
	csvMessage  = 13
)

type csvRecord [csvMessage + 1][]byte

// reseparated matches a csvlog record that a spreadsheet has saved with another
// separator. Taken for a stderr log, its multi-line strings would pass for entries.
var reseparated = regexp.MustCompile(`^"?[\d-]{10} [\d:.]+ [\w+-]+"?(;|\t|, ).*[0-9a-f]{8}\.[0-9a-f]+.*\b[A-Z]{3,7}"?(;|\t|, )"?[0-9A-Z]{5}"?[;\t,]`)

// opensCSV rejects a record quoted in another's message by its doubled quotes,
// and a stderr line that happens to hold many commas by its columns.
func opensCSV(line []byte) bool {
	var record csvRecord
	_, ok := record.split(line, true)
	stamp := record[csvTime]
	return ok && opensTimestamp(stamp) && timestampLen(stamp) == len(stamp) &&
		slices.Contains(severities, string(record[csvSeverity]))
}

func (r *Reader) readCSV(data []byte, final bool) int {
	var record csvRecord
	n, ok := record.split(data, final)
	if !ok {
		if n == 0 {
			return 0
		}
		// The next line may be a whole record again, as after a crash.
		n = lineLen(data, final)
		r.noteDamage(data[:n])
		return n
	}
	if m, ok := r.parseMessage(record[csvSeverity], record[csvMessage]); ok {
		m.sql = replaceInPlace(m.sql, `""`)
		at, err := r.clock.parse(record[csvTime])
		r.handle(&m, record[csvSession], at, err)
	}
	return n
}

// split finds the fields of the record that opens data, and returns its length,
// or 0 if more data is needed. It stands in for encoding/csv, which copies a
// record three times and sets no limit on its size.
func (c *csvRecord) split(data []byte, final bool) (n int, ok bool) {
	if len(data) > secondLen && !opensTimestamp(bytes.TrimPrefix(data, []byte{'"'})) {
		return 1, false
	}
	for column := 0; ; column++ {
		var field []byte
		field, n = csvField(data, n)
		if column < len(c) {
			c[column] = field
		}
		if n < len(data) && data[n] == ',' {
			n++
			continue
		}
		if n < len(data) && data[n] == '\r' {
			n++
		}
		if n == len(data) && !final {
			return 0, false
		}
		ended := n == len(data) || data[n] == '\n'
		return min(n+1, len(data)), ended && column >= csvMessage && len(c[csvState]) == 5 && len(c[csvSession]) > 0
	}
}

// csvField returns the field at an offset, less its outer quotes, and its end.
func csvField(data []byte, start int) (field []byte, end int) {
	if start == len(data) || data[start] != '"' {
		for end = start; end < len(data) && data[end] != ',' && data[end] != '\n'; {
			end++
		}
		return data[start:end], end
	}
	for end = start + 1; ; end++ {
		n := bytes.IndexByte(data[end:], '"')
		if n < 0 {
			return data[start+1:], len(data)
		}
		if end += n + 1; end == len(data) || data[end] != '"' {
			return data[start+1 : end-1], end
		}
	}
}
