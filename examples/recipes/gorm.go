package recipes

import (
	"context"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"
)

// OpenGORM puts GORM on a *sql.DB or a *sqlkeep.DB.
func OpenGORM(pool gorm.ConnPool, config *gorm.Config) (*gorm.DB, error) {
	return gorm.Open(postgres.New(postgres.Config{Conn: pool}), config)
}

// GORM migrates the table, stores an order and lists its customer's.
func GORM(ctx context.Context, db *gorm.DB, order Order) (orders []Order, err error) {
	db = db.WithContext(ctx) // carries the context's tags
	if err := db.AutoMigrate(&Order{}); err != nil {
		return nil, err
	}
	if err := db.Create(&order).Error; err != nil {
		return nil, err
	}
	err = db.Where("customer = ?", order.Customer).Find(&orders).Error
	return orders, err
}
