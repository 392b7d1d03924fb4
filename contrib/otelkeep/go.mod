module github.com/sqlkeep/sqlkeep/contrib/otelkeep

go 1.26.0
