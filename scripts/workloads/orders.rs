// Ordinary Rust work: building, sorting and grouping small objects.
use std::collections::BTreeMap;

fn one_round(size: usize) -> usize {
    let mut orders: Vec<_> = (0..size).map(|n| (format!("item-{}", n * 31 % 5003), n)).collect();
    orders.sort();
    let mut groups: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (item, id) in orders {
        groups.entry(item).or_default().push(id);
    }
    format!("{groups:?}").matches("7\"").count()
}

fn main() {
    println!("{}", (0..100).map(|_| one_round(50000)).sum::<usize>());
}
