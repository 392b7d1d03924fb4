package sqlkeep_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakeclock"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

var quiet = sqlkeep.Config{Logger: slog.New(slog.DiscardHandler)}

// settingRole is a wrapper that prepares each connection in its Connect.
type settingRole struct{ driver.Connector }

func (c settingRole) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err == nil {
		_, err = conn.(driver.ExecerContext).ExecContext(ctx, "SET ROLE tenant", nil)
	}
	return conn, err
}

func TestStatementsRunOnlyOnSessionsThatAWrapperAboveHasSetUp(t *testing.T) {
	for name, open := range map[string]func(*testing.T, driver.Connector) *sql.DB{
		"a connector": func(_ *testing.T, c driver.Connector) *sql.DB { return sql.OpenDB(settingRole{c}) },
		"under Limit": func(_ *testing.T, c driver.Connector) *sql.DB {
			return must(sqlkeep.Limit(sql.OpenDB(settingRole{c}), sqlkeep.Limits{})).DB
		},
		"another sqlkeep": func(t *testing.T, c driver.Connector) *sql.DB {
			return sql.OpenDB(wrap(t, c, sqlkeep.Config{Logger: quiet.Logger, OnConnect: []string{"SET ROLE tenant"}}))
		},
	} {
		bubble(t, name, func(t *testing.T) {
			fake := &fakedb.DB{Linked: true}
			db := open(t, wrap(t, fake, quiet))
			defer db.Close()
			must(db.Exec("UPDATE t"))
			must(db.Exec("UPDATE t"))
			script, _ := hung(t, 1, fakedb.Ping)
			fake.On(script)
			pass(time.Second)
			must(db.Exec("UPDATE t"))

			hasRole := map[int]bool{}
			for _, c := range fake.Calls(fakedb.Exec) {
				hasRole[c.Conn] = hasRole[c.Conn] || strings.HasPrefix(c.Text, "SET ROLE")
				assert.True(t, hasRole[c.Conn], "connection %d", c.Conn)
			}
			assert.Len(t, hasRole, 2)
		})
	}
}

func TestSetUpByAWrapperAboveDoesNotHideATransactionLeftOpen(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		fake := &fakedb.DB{Linked: true}
		db := sql.OpenDB(wrap(t, wrap(t, fake, quiet), sqlkeep.Config{Logger: quiet.Logger, OnConnect: []string{"SET ROLE tenant"}}))
		defer db.Close()
		c := must(db.Conn(t.Context()))
		must(c.ExecContext(t.Context(), "BEGIN"))
		require.NoError(t, c.Close())
		must(db.Exec("UPDATE t"))
		calls := fake.Calls(fakedb.Exec)
		assert.Equal(t, 2, calls[len(calls)-1].Conn)
	})
}

func TestConnectionThatAWrapperSetUpForNobodyIsNoLeakAndIsValidated(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		fake, log := &fakedb.DB{Linked: true}, &logBook{}
		db := sql.OpenDB(settingRole{wrap(t, fake, sqlkeep.Config{Logger: slog.New(log)})})
		defer db.Close()
		db.SetMaxOpenConns(1)
		must(db.Exec("UPDATE t"))
		c := must(db.Conn(t.Context()))
		fake.On(slow(2*time.Second, fakedb.Connect))
		go db.PingContext(within(t, time.Second)) //nolint:errcheck // it gives up on the connection that is opened for it
		synctest.Wait()
		require.Error(t, c.Raw(func(any) error { return driver.ErrBadConn }))
		pass(10 * time.Minute)
		assert.Empty(t, log.all())

		fake.On(failing(errServer, 2, fakedb.Ping))
		must(db.Exec("UPDATE t"))
		calls := fake.Calls(fakedb.Exec)
		assert.Equal(t, 3, calls[len(calls)-1].Conn)
		assert.Less(t, sqlkeep.PoolOf(db).Stats().Hold.Sum, time.Minute)
	})
}

// switching connects to one database, and later to another.
type switching struct{ driver.Connector }

func TestArgumentsAreCheckedAfterAConnectorSwitchesToAnotherDriver(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		first, second := &fakedb.DB{Linked: true}, &fakedb.DB{Linked: true, ConnChecker: func(v *driver.NamedValue) error {
			v.Value = "checked"
			return nil
		}}
		connector := &switching{first}
		db := sql.OpenDB(wrap(t, connector, quiet))
		defer db.Close()
		must(db.Exec("UPDATE t"))
		must(sqlkeep.Limit(db, sqlkeep.Limits{MaxConns: 1}))
		first.On(failing(driver.ErrBadConn, 1, fakedb.Reset))
		connector.Connector = second
		must(db.Exec("UPDATE t", 1))
		assert.Equal(t, "checked", second.Calls(fakedb.Exec)[0].Args[0].Value)
		assert.Equal(t, 1, second.Count(fakedb.Connect))
	})
}

func TestOpenReplacesASqlkeepThatHasNoSettings(t *testing.T) {
	bubble(t, "so that the new ones all work", func(t *testing.T) {
		name, fake := freshName(), &fakedb.DB{Linked: true}
		require.NoError(t, sqlkeep.Register(name, fake, sqlkeep.Config{}))
		db := must(sqlkeep.Open(name, "", sqlkeep.Config{Name: name, KeepAlive: time.Second}))
		defer db.Close()
		must(db.Exec("UPDATE t"))
		pass(5 * time.Second)
		assert.GreaterOrEqual(t, fake.Count(fakedb.Ping), 4)
		assert.Equal(t, name, sqlkeep.PoolOf(db).Name())
	})
	bubble(t, "and no other", func(t *testing.T) {
		name, fake := freshName(), &fakedb.DB{Linked: true}
		require.NoError(t, sqlkeep.Register(name, fake, sqlkeep.Config{OnConnect: []string{"SET ROLE tenant"}}))
		db := must(sqlkeep.Open(name, "", sqlkeep.Config{}))
		defer db.Close()
		require.NoError(t, db.Ping())
		assert.Equal(t, []string{"SET ROLE tenant"}, fake.Texts())
	})
}

func TestArgumentsAreCheckedByTheStatementThatRuns(t *testing.T) {
	var checkedAfter []int // how many prepares
	fake := &fakedb.DB{}
	fake.StmtChecker = func(*driver.NamedValue) error {
		checkedAfter = append(checkedAfter, fake.Count(fakedb.Prepare))
		return nil
	}
	r := openOn(t, fake, sqlkeep.Config{})
	must(sqlkeep.Limit(r.DB, sqlkeep.Limits{}))
	st := must(r.Prepare("EXEC p"))
	fake.On(failing(driver.ErrBadConn, 1, fakedb.Reset))
	must(st.Exec(1))
	assert.Equal(t, []int{2}, checkedAfter)
}

// openingOnly is a wrapper that hides OpenConnector, and with it every context.
type openingOnly struct{ driver driver.Driver }

func (o openingOnly) Connect(context.Context) (driver.Conn, error) { return o.driver.Open("") }
func (o openingOnly) Driver() driver.Driver                        { return o.driver }

func TestCallerWhoseDeadlineIsHiddenDoesNotWaitOutAnOutage(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		fake := &fakedb.DB{}
		db := sql.OpenDB(openingOnly{must(sqlkeep.Wrap(fake, quiet))})
		defer db.Close()
		db.SetMaxIdleConns(0)
		must(db.Exec("UPDATE t"))
		fake.On(failing(errRefused, 1000, fakedb.Connect))
		assert.Zero(t, timed(func() { assert.Same(t, errRefused, db.Ping()) }))
	})
}

// closeWatcher calls onClose as each of its connections is closed.
type closeWatcher struct {
	driver.Connector
	onClose func()
}

type resettingConn interface {
	driver.Conn
	driver.SessionResetter
	driver.Validator
}

type watchedConn struct {
	resettingConn
	onClose func()
}

func (w closeWatcher) Connect(ctx context.Context) (driver.Conn, error) {
	c, err := w.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return watchedConn{c.(resettingConn), w.onClose}, nil
}

func (c watchedConn) Close() error {
	c.onClose()
	return c.resettingConn.Close()
}

func TestCallerWhoLeavesBetweenTwoTriesHasTimeForItsNextCall(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		fake := &fakedb.DB{}
		db := sql.OpenDB(closeWatcher{wrap(t, fake, quiet), func() {
			if fake.Count(fakedb.Ping) > 0 {
				cancel()
			}
		}})
		defer db.Close()
		must(sqlkeep.Limit(db, sqlkeep.Limits{AcquireTimeout: acquireTimeout}))
		require.NoError(t, errOf(db.Exec("UPDATE t")))
		pass(time.Second)
		fake.On(both(slow(acquireTimeout/2, fakedb.Connect), failing(driver.ErrBadConn, 1, fakedb.Ping)))
		require.ErrorIs(t, errOf(db.ExecContext(ctx, "UPDATE t")), context.Canceled)
		pass(2 * acquireTimeout)
		assert.NoError(t, errOf(db.Exec("UPDATE t")))
	})
}
