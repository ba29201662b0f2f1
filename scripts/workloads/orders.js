// Ordinary JavaScript work: building, sorting, encoding and searching small objects.
function oneRound(size) {
    const orders = Array.from({length: size}, (_, n) => ({id: n, item: `item-${n * 31 % 5003}`}));
    orders.sort((a, b) => a.item.localeCompare(b.item));
    const text = JSON.stringify(orders);
    return JSON.parse(text).length + text.match(/item-\d*7\b/g).length;
}

for (let round = 0; round < 40; round++)
    oneRound(50000);
