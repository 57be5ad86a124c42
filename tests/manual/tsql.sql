CREATE TABLE sales (shop int, amount money);
