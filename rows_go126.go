//go:build !go1.27

package sqlkeep

import "database/sql/driver"

func (r *rows) exposed() driver.Rows { return r }
