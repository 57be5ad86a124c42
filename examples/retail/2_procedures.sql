-- The upsert: build the next version of the dimension beside the old one, and swap their names.
CREATE OR ALTER PROCEDURE dbo.UpsertProducts
AS
BEGIN
    SET NOCOUNT ON
    IF OBJECT_ID('dbo.DimProduct_Next', 'U') IS NOT NULL DROP TABLE dbo.DimProduct_Next

    CREATE TABLE dbo.DimProduct_Next WITH (DISTRIBUTION = REPLICATE, HEAP)
    AS
    SELECT CAST(s.Sku AS char(4)) AS Sku, s.ProductName, CONVERT(money, s.ListPrice) AS ListPrice
    FROM stage.Product s
    UNION ALL
    SELECT p.Sku, p.ProductName, p.ListPrice
    FROM dbo.DimProduct p
    WHERE NOT EXISTS (SELECT * FROM stage.Product s WHERE s.Sku = p.Sku)
    OPTION (LABEL = 'upsert products')

    BEGIN TRAN
        RENAME OBJECT dbo.DimProduct TO DimProduct_Old
        RENAME OBJECT dbo.DimProduct_Next TO DimProduct
        DROP TABLE dbo.DimProduct_Old
        TRUNCATE TABLE stage.Product
    COMMIT
END
GO

-- The staged load: type the rows, set the bad ones aside, and keep the rest, all or nothing.
CREATE OR ALTER PROCEDURE dbo.LoadSales @loaded int OUTPUT
AS
BEGIN
    IF OBJECT_ID('tempdb..#typed') IS NOT NULL DROP TABLE #typed

    CREATE TABLE #typed WITH (DISTRIBUTION = HASH(ReceiptId), HEAP)
    AS
    SELECT s.ReceiptId, s.StoreKey, p.Sku, p.ListPrice,
           TRY_CONVERT(date, s.SoldOn, 103) AS SoldOn,
           TRY_CAST(s.Quantity AS smallint) AS Quantity
    FROM stage.Sales s
    LEFT JOIN dbo.DimProduct p ON p.Sku = s.Sku

    BEGIN TRY
        BEGIN TRAN
        INSERT stage.Rejected
        SELECT ReceiptId, IIF(SoldOn IS NULL, 'date', IIF(Sku IS NULL, 'product', 'quantity'))
        FROM #typed
        WHERE SoldOn IS NULL OR Sku IS NULL OR Quantity IS NULL

        INSERT dbo.FactSales
        SELECT ReceiptId, SoldOn, StoreKey, Sku, Quantity, Quantity * ListPrice
        FROM #typed
        WHERE SoldOn IS NOT NULL AND Sku IS NOT NULL AND Quantity IS NOT NULL
        SET @loaded = @@ROWCOUNT

        TRUNCATE TABLE stage.Sales
        COMMIT
    END TRY
    BEGIN CATCH
        IF @@TRANCOUNT > 0 ROLLBACK;
        THROW;
    END CATCH
END
GO

-- The sliding window: close a month that has been loaded, and switch out the oldest one.
CREATE OR ALTER PROCEDURE dbo.CloseMonth @month date, @months_kept int = 3
AS
BEGIN
    DECLARE @sql nvarchar(200) = N'ALTER TABLE dbo.FactSales SPLIT RANGE ('''
        + CONVERT(char(10), DATEADD(month, 1, @month), 23) + N''')'
    EXEC (@sql)

    DECLARE @oldest date = DATEADD(month, -@months_kept, @month)
    IF NOT EXISTS (SELECT * FROM dbo.FactSales WHERE SoldOn <= EOMONTH(@oldest)) RETURN

    CREATE TABLE dbo.FactSales_Out WITH (DISTRIBUTION = HASH(ReceiptId))
    AS SELECT * FROM dbo.FactSales WHERE 1 = 0

    BEGIN TRAN
        ALTER TABLE dbo.FactSales SWITCH PARTITION 2 TO dbo.FactSales_Out
        SET @sql = N'ALTER TABLE dbo.FactSales MERGE RANGE (''' + CONVERT(char(10), @oldest, 23) + N''')'
        EXEC (@sql)
        INSERT dbo.SalesArchive SELECT * FROM dbo.FactSales_Out
        DROP TABLE dbo.FactSales_Out
    COMMIT
END
GO

CREATE OR ALTER FUNCTION dbo.SalesOf(@store int) RETURNS TABLE
AS RETURN
    SELECT p.ProductName, SUM(f.Amount) AS Revenue
    FROM dbo.FactSales f JOIN dbo.DimProduct p ON p.Sku = f.Sku
    WHERE f.StoreKey = @store
    GROUP BY p.ProductName
GO
