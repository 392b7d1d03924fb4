// Package httpkeep connects sqlkeep to net/http. [Middleware] tags a request's
// statements with its route, and [Page] shows who holds a pool's connections.
package httpkeep
