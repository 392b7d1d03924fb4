package sqlkeep

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/dialect"
	"github.com/sqlkeep/sqlkeep/internal/envvar"
	"github.com/sqlkeep/sqlkeep/internal/events"
	"github.com/sqlkeep/sqlkeep/internal/metrics"
	"github.com/sqlkeep/sqlkeep/internal/monitor"
	"github.com/sqlkeep/sqlkeep/internal/names"
	"github.com/sqlkeep/sqlkeep/internal/probe"
	"github.com/sqlkeep/sqlkeep/internal/queue"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// A pool is what sqlkeep keeps for one sql.DB. It joins the internal packages.
type pool struct {
	*settings
	name  string
	inner driver.Connector
	close func()

	clock   *metrics.Clock
	log     *events.Log
	sites   *callsite.Table
	env     *session.Env
	monitor *monitor.Monitor
	queue   *queue.Queue[*session.Session]
	prober  *probe.Prober
	limit   atomic.Pointer[limit]
	retries retries

	connectFailures, queryTimeouts, acquireTimeouts, leaks atomic.Uint64
}

func newPool(s *settings, inner driver.Connector) *pool {
	name, releaseName := names.Take(s.Name)
	p := &pool{settings: s, name: name, inner: inner, clock: metrics.NewClock()}
	p.log = events.New(s.Logger, name, p.clock)
	for _, variable := range envvar.Unknown(slices.Concat(plainFields(), limitFields())) {
		p.log.Write(events.UnknownInEnv, events.Attrs(slog.String("name", variable),
			slog.String("hint", "it has no effect: name a string, bool or duration of Config, as in SQLKEEP_QUERY_TIMEOUT")))
	}

	readable := callsite.Readable()
	if !readable {
		p.log.Lose("context tags on prepared statements, and reports of transactions left open: " +
			"this Go release's database/sql is not laid out as sqlkeep expects")
	}
	p.sites = callsite.NewTable(callsite.Options{Skip: s.SkipPackages, Tags: s.tags, OmitCaller: s.OmitCaller, Unreadable: !readable})
	p.env = &session.Env{Clock: p.clock, Log: p.log, Host: p, Policy: session.Policy{
		ValidateAfter: s.ValidateAfter, ValidateTimeout: s.ValidateTimeout, ValidateQuery: s.ValidateQuery,
		KeepAlive: s.KeepAlive, MaxIdleTime: s.MaxIdleTime, MaxLifetime: s.MaxLifetime,
		OnConnect: s.OnConnect, OnReuse: s.OnReuse, Interceptors: s.Interceptors,
		RestoresState: slices.ContainsFunc(s.OnReuse, func(sql string) bool { return strings.Contains(sql, PostgresReset) }),
	}}
	p.monitor = monitor.New(p.env, monitor.Hooks{
		Leaked: p.reportLeak,
		Silent: func(v session.View) { p.prober.EndIfDead(v, ErrConnLost) },
		Busy:   p.followDB,
	})

	connectTimeout := session.Resolve(s.ConnectTimeout, defaultConnectTimeout)
	p.queue = queue.New(queue.Config[*session.Session]{
		Dial: p.dial, Outage: outageCause, OutageBegan: p.outageBegan, Exhausted: p.monitor.ReportExhaustion,
		Join: p.monitor.Add, Steal: p.monitor.Steal,
		Close:  func(s *session.Session) { _ = s.Close(session.Unused) },
		Shared: func(s *session.Session) bool { return s.Traits.Pooled },
		Failed: func() { p.connectFailures.Add(1) },

		ConnectTimeout:    connectTimeout,
		ErrConnectTimeout: fmt.Errorf("sqlkeep: no connection after Config.ConnectTimeout of %v: %w", connectTimeout, context.DeadlineExceeded),
		ReconnectWait:     zeroIfOff(s.ReconnectWait, defaultReconnectWait),
	})

	life, end := context.WithCancel(context.Background())
	p.prober = probe.New(life, p.env, p.queue)
	// Connections that are still out go on working, and their deadlines go on holding.
	p.close = sync.OnceFunc(func() {
		end()
		p.queue.Close()
		p.monitor.Close()
		p.reportUnreturned()
		p.log.Close()
		releaseName()
	})
	return p
}

func (p *pool) dial(ctx context.Context, deadline time.Time) (*session.Session, error) {
	start := p.clock.Now()
	s, err := session.Open(ctx, deadline, p.env, p.inner)
	if err != nil {
		return nil, err
	}
	p.monitor.CountConnect(p.clock.Now() - start)
	if s.Traits.HasInnerWrapper {
		p.queue.LeaveOutages() // to the sqlkeep beneath, or callers would wait twice
	}
	return s, nil
}

func outageCause(err error) string {
	if _, rejected := errors.AsType[*session.RejectedError](err); rejected {
		return "Config.ValidateQuery rejects the server"
	}
	return dialect.Outage(err)
}

func (p *pool) outageBegan(cause string) (ended func()) {
	if !p.log.Post(events.OutageBegan, events.Attrs(slog.String("cause", cause))) {
		return nil
	}
	began := p.clock.Now()
	return func() {
		p.log.Post(events.OutageEnded, events.Attrs(
			slog.String("cause", cause), slog.Duration("lasted", (p.clock.Now()-began).Round(time.Millisecond))))
	}
}

// Wake, Gone and FoundReadOnly make a pool a session.Host.

func (p *pool) Wake()          { p.monitor.Wake() }
func (p *pool) FoundReadOnly() { p.prober.LookForWriter() }

func (p *pool) Gone(s *session.Session) {
	p.monitor.Remove(s)
	p.queue.Gone(s)
}
