* A supplier sets the stock of two depots; a buyer then orders what suits it best.
NAME          depot
OBJSENSE
    MAX
ROWS
 N  income
 L  storage
 L  north
 L  south
 G  demand
COLUMNS
    MARKER    'MARKER'  'INTORG'
    stock_n   income    -2        storage   1
    stock_n   north     -1
    stock_s   income    -1        storage   1
    stock_s   south     -1
    order_n   income    7         north     1
    order_n   demand    2
    MARKER    'MARKER'  'INTEND'
    order_s   income    4.5       south     1
    order_s   demand    1
RHS
    rhs       storage   6         demand    7.5
BOUNDS
 UP bound     stock_n   5
 UP bound     stock_s   5
 UP bound     order_n   5
ENDATA
