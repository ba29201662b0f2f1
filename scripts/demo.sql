-- A few seconds of ordinary work for sqlite3: inserts, an index, a join and a sort.
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, item TEXT, price REAL);
WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 1000000)
INSERT INTO orders SELECT n, n * 7919 % 200003, printf('item-%d', n * 31 % 5003), n % 997 / 10.0 FROM counter;
CREATE INDEX by_customer ON orders(customer, item);
SELECT count(*) FROM orders a JOIN orders b ON a.customer = b.customer WHERE a.item < b.item;
SELECT item, round(sum(price)) AS total FROM orders GROUP BY item ORDER BY total DESC LIMIT 1;
