-- The star: two small dimensions copied to every node, and a fact table spread by receipt.
CREATE SCHEMA stage
GO

CREATE TABLE dbo.DimStore
(
    StoreKey  int          NOT NULL,
    StoreName nvarchar(40) NOT NULL,
    Region    nvarchar(20) COLLATE Latin1_General_CI_AS NOT NULL
)
WITH (DISTRIBUTION = REPLICATE, CLUSTERED INDEX (StoreKey))

INSERT dbo.DimStore VALUES (1, N'Harbour', N'Coast'), (2, N'Pier', N'Coast'), (3, N'Summit', N'Hills')

CREATE TABLE dbo.DimProduct
(
    Sku         char(4)      NOT NULL,
    ProductName nvarchar(40) NOT NULL,
    ListPrice   money        NOT NULL
)
WITH (DISTRIBUTION = REPLICATE, HEAP)

-- Partition 1 stays empty, partition 2 is the oldest month, and the last waits for the next month.
CREATE TABLE dbo.FactSales
(
    ReceiptId bigint   NOT NULL,
    SoldOn    date     NOT NULL,
    StoreKey  int      NOT NULL,
    Sku       char(4)  NOT NULL,
    Quantity  smallint NOT NULL,
    Amount    money    NOT NULL
)
WITH
(
    DISTRIBUTION = HASH(ReceiptId),
    CLUSTERED COLUMNSTORE INDEX,
    PARTITION (SoldOn RANGE RIGHT FOR VALUES ('2024-01-01'))
)

CREATE TABLE dbo.SalesArchive WITH (DISTRIBUTION = HASH(ReceiptId))
AS SELECT * FROM dbo.FactSales WHERE 1 = 0

-- What arrives is text, so that no bad value can stop a load.
CREATE TABLE stage.Product (Sku varchar(10), ProductName nvarchar(40), ListPrice varchar(20))
WITH (DISTRIBUTION = ROUND_ROBIN, HEAP)

CREATE TABLE stage.Sales
(ReceiptId bigint, SoldOn varchar(10), StoreKey int, Sku varchar(10), Quantity varchar(10))
WITH (DISTRIBUTION = ROUND_ROBIN, HEAP)

CREATE TABLE stage.Rejected (ReceiptId bigint, Reason varchar(20)) WITH (HEAP)
GO
