-- For the first database: Hillcrest loses its northern half, where Ellis is.
UPDATE districts SET shape = '{"type": "Polygon", "coordinates": [
    [[-97.76, 30.30], [-97.72, 30.30], [-97.72, 30.32], [-97.76, 30.32], [-97.76, 30.30]]]}'
WHERE district = 'Hillcrest';
