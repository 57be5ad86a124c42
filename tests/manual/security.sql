CREATE SCHEMA sales;
CREATE SCHEMA hr;
CREATE SCHEMA sec;
CREATE TABLE sales.orders (rep sysname, note text);
CREATE TABLE hr.staff (name text, salary money);
CREATE ROLE analysts;
CREATE ROLE reporter;
CREATE USER ann WITHOUT LOGIN;
