// Ordinary Go work: building, sorting, encoding and searching small objects.
package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"sort"
)

type order struct {
	ID   int
	Item string
}

func oneRound(size int, done chan<- error) {
	var orders []order
	for n := 0; n < size; n++ {
		orders = append(orders, order{n, fmt.Sprint("item-", n*31%5003)})
	}
	sort.Slice(orders, func(a, b int) bool { return orders[a].Item < orders[b].Item })
	text, _ := json.Marshal(orders)
	regexp.MustCompile(`item-\d*7\b`).FindAll(text, -1)
	done <- json.Unmarshal(text, &orders)
}

func main() {
	const rounds = 30
	done := make(chan error)
	for round := 0; round < rounds; round++ {
		go oneRound(50000, done)
	}
	for round := 0; round < rounds; round++ {
		<-done
	}
}
