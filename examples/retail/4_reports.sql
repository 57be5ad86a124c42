-- Revenue by shop and month.
SELECT StoreName, [2024-02], [2024-03], [2024-04]
FROM
(
    SELECT s.StoreName, CONVERT(char(7), f.SoldOn, 23) AS SoldIn, f.Amount
    FROM dbo.FactSales f JOIN dbo.DimStore s ON s.StoreKey = f.StoreKey
) AS sales
PIVOT (SUM(Amount) FOR SoldIn IN ([2024-02], [2024-03], [2024-04])) AS months
ORDER BY StoreName
OPTION (LABEL = 'revenue by month')

-- The best seller of each shop on the coast.
SELECT s.StoreName, best.ProductName [Best seller], [Revenue] = FORMAT(best.Revenue, 'N2')
FROM dbo.DimStore s
CROSS APPLY (SELECT TOP 1 ProductName, Revenue FROM dbo.SalesOf(s.StoreKey) ORDER BY Revenue DESC) best
WHERE s.Region = 'COAST'
ORDER BY s.StoreName

-- Where every row that arrived has gone.
SELECT Place = 'partition ' + CAST(partition_number AS varchar(2)), Receipts = [rows]
FROM sys.partitions
WHERE object_id = OBJECT_ID('dbo.FactSales')
UNION ALL
SELECT 'archive', COUNT_BIG(*) FROM dbo.SalesArchive
UNION ALL
SELECT 'rejected: ' + Reason, COUNT_BIG(*) FROM stage.Rejected GROUP BY Reason
ORDER BY Place
GO
