NAME bilevel FREE
ROWS
 N obj
 L r0
COLUMNS
 M 'MARKER' 'INTORG'
 y0 obj -68
 y0 r0 20
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y1 obj -81
 y1 r0 66
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y2 obj -3
 y2 r0 76
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y3 obj -81
 y3 r0 24
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y4 obj -47
 y4 r0 29
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y5 obj -52
 y5 r0 44
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y6 obj -64
 y6 r0 27
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y7 obj -29
 y7 r0 98
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y8 obj -98
 y8 r0 18
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y9 obj -6
 y9 r0 90
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y10 obj -28
 y10 r0 80
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y11 obj -39
 y11 r0 85
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y12 obj -58
 y12 r0 12
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y13 obj -41
 y13 r0 40
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y14 obj -14
 y14 r0 63
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y15 obj -5
 y15 r0 50
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y16 obj -1
 y16 r0 67
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y17 obj -5
 y17 r0 68
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y18 obj -15
 y18 r0 67
 M 'MARKER' 'INTEND'
 M 'MARKER' 'INTORG'
 y19 obj -100
 y19 r0 7
 M 'MARKER' 'INTEND'
RHS
 rhs r0 310
BOUNDS
 LO bnd y0 0
 UP bnd y0 1
 LO bnd y1 0
 UP bnd y1 1
 LO bnd y2 0
 UP bnd y2 1
 LO bnd y3 0
 UP bnd y3 1
 LO bnd y4 0
 UP bnd y4 1
 LO bnd y5 0
 UP bnd y5 1
 LO bnd y6 0
 UP bnd y6 1
 LO bnd y7 0
 UP bnd y7 1
 LO bnd y8 0
 UP bnd y8 1
 LO bnd y9 0
 UP bnd y9 1
 LO bnd y10 0
 UP bnd y10 1
 LO bnd y11 0
 UP bnd y11 1
 LO bnd y12 0
 UP bnd y12 1
 LO bnd y13 0
 UP bnd y13 1
 LO bnd y14 0
 UP bnd y14 1
 LO bnd y15 0
 UP bnd y15 1
 LO bnd y16 0
 UP bnd y16 1
 LO bnd y17 0
 UP bnd y17 1
 LO bnd y18 0
 UP bnd y18 1
 LO bnd y19 0
 UP bnd y19 1
ENDATA
