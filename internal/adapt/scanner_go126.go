//go:build !go1.27

package adapt

import "database/sql/driver"

// withValues has nothing to do while all rows deliver their values by Next.
func withValues(rows driver.Rows, err error) (driver.Rows, error) { return rows, err }
