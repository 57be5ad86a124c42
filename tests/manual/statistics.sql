CREATE TABLE sale (shop int, day date, qty int, price money);
INSERT INTO sale VALUES (1, '2025-02-01', 3, 4.5);
