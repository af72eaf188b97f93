package limits

import (
	"math/big"

	"sbx/internal/config"
	"sbx/internal/money"
)

// Usage is the tokens of one call.
type Usage struct{ Input, Output int64 }

// Cost prices the usage, rounded up to a millionth of a dollar and at most money.Max.
func (u Usage) Cost(price config.Price) money.Micros {
	const tokensPerPrice = 1_000_000
	times := func(tokens int64, rate money.Micros) *big.Int {
		return new(big.Int).Mul(big.NewInt(tokens), big.NewInt(int64(rate)))
	}
	cost := big.NewInt(tokensPerPrice - 1)
	cost.Add(cost, times(u.Input, price.Input)).Add(cost, times(u.Output, price.Output))
	if cost.Div(cost, big.NewInt(tokensPerPrice)); cost.Cmp(big.NewInt(int64(money.Max))) > 0 {
		return money.Max
	}
	return money.Micros(cost.Int64())
}
