# Ordinary Ruby work: building, sorting, encoding and searching small objects.
require "json"

15.times do
  orders = Array.new(50_000) { |n| { id: n, item: "item-#{n * 31 % 5003}" } }
  text = JSON.generate(orders.sort_by { |order| order[:item] })
  JSON.parse(text).size + text.scan(/item-\d*7\b/).size
end
