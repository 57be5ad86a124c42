INSERT stage.Product VALUES
    ('TEA1', N'Green tea', '4.50'), ('COF1', N'Coffee beans', '11.00'), ('MUG1', N'Mug', '7.25')
EXEC dbo.UpsertProducts
GO

-- Stands in for a file from the tills, which \copy would load into stage.Sales.
CREATE OR ALTER PROCEDURE stage.ReceiveSales @month date
AS
    INSERT stage.Sales
    SELECT MONTH(@month) * 10000 + n,
           CONVERT(char(10), DATEADD(day, n % 28, @month), 103),
           1 + n % 3,
           CASE (n / 3 + n % 3 * (n % 2)) % 4
               WHEN 0 THEN 'TEA1' WHEN 1 THEN 'COF1' WHEN 2 THEN 'MUG1' ELSE 'JAM1'
           END,
           IIF(n % 250 = 0, 'two', CAST(1 + n % 5 AS varchar(10)))
    FROM generate_series(1, 1000) AS n
GO

DECLARE @month date = '2024-01-01', @loaded int
WHILE @month < '2024-05-01'
BEGIN
    -- Jam is on sale from the start, but reaches the catalogue in February, when tea goes up.
    IF MONTH(@month) = 2
    BEGIN
        INSERT stage.Product VALUES ('TEA1', N'Green tea', '5.00'), ('JAM1', N'Plum jam', '3.20')
        EXEC dbo.UpsertProducts
    END
    EXEC stage.ReceiveSales @month
    EXEC dbo.LoadSales @loaded OUTPUT
    EXEC dbo.CloseMonth @month
    PRINT DATENAME(month, @month) + ': ' + CAST(@loaded AS varchar(10)) + ' rows'
    SET @month = DATEADD(month, 1, @month)
END
GO
