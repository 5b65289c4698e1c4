from arena.agreement.sources import RatedSource

Side = RatedSource
side_of = RatedSource.of
