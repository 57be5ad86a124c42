CREATE TABLE orders (qty int, amount int);
INSERT INTO orders VALUES (0, 5), (2, 6), (4, 8);
CREATE TABLE events (code text);
INSERT INTO events VALUES ('12'), ('none');
CREATE TABLE docs (body jsonb);
INSERT INTO docs VALUES ('[1]'), ('{}');
