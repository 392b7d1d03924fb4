package events

import (
	"log/slog"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/metrics"
)

// Everything that a pool can log.
var (
	Leak         = &Kind{Level: slog.LevelWarn, Message: "sqlkeep: connection leak"}
	LeakEnded    = &Kind{Level: slog.LevelInfo, Message: "sqlkeep: leaked connection returned"}
	Reduced      = &Kind{Level: slog.LevelInfo, Message: "sqlkeep: reduced protection"}
	dropped      = &Kind{Level: slog.LevelWarn, Message: "sqlkeep: connections dropped"}
	OutageEnded  = &Kind{Level: slog.LevelInfo, Message: "sqlkeep: outage ended"} // only after an OutageBegan
	OutageBegan  = &Kind{slog.LevelWarn, "sqlkeep: outage began", 3, time.Minute}
	Failover     = &Kind{slog.LevelWarn, "sqlkeep: failover", 1, 10 * time.Second}
	Exhausted    = &Kind{slog.LevelWarn, "sqlkeep: pool exhausted", 1, 10 * time.Second}
	LeftOpen     = &Kind{slog.LevelWarn, "sqlkeep: transaction left open", 10, time.Minute}
	BegunOnPool  = &Kind{slog.LevelWarn, "sqlkeep: transaction begun on the pool", 1, metrics.Never}
	RowsOpen     = &Kind{slog.LevelWarn, "sqlkeep: statement sent while rows are open", 1, 10 * time.Second}
	SlowQuery    = &Kind{slog.LevelWarn, "sqlkeep: slow query", 10, time.Second}
	Churn        = &Kind{slog.LevelWarn, "sqlkeep: connections are reopened often", 1, time.Hour}
	PilingUp     = &Kind{slog.LevelWarn, "sqlkeep: prepared statements are piling up", 1, 10 * time.Minute}
	NeedsLimit   = &Kind{slog.LevelWarn, "sqlkeep: variables need Limit", 1, metrics.Never}
	UnknownInEnv = &Kind{Level: slog.LevelWarn, Message: "sqlkeep: unknown environment variable"}
)
