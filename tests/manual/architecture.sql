CREATE TABLE lineitem (l_orderkey bigint, l_extendedprice numeric(15,2)) WITH (DISTRIBUTION = HASH(l_orderkey));
CREATE TABLE orders (o_orderkey bigint, o_custkey int, o_orderdate date) WITH (DISTRIBUTION = HASH(o_orderkey));
CREATE TABLE customer (c_custkey int, c_nationkey int) WITH (DISTRIBUTION = HASH(c_custkey));
CREATE TABLE nation (n_nationkey int, n_name text) WITH (DISTRIBUTION = REPLICATE);
