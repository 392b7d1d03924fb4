//go:build !go1.27

package sqlkeep

import "database/sql/driver"

// columnScanner stands for an interface that came with Go 1.27.
type columnScanner = driver.Rows

func (r *rows) exposed() driver.Rows { return r }
