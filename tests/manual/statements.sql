CREATE TABLE orders (id int, placed date);
INSERT INTO orders VALUES (1, '2019-06-01');
CREATE TABLE archive (id int, placed date);
