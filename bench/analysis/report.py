def report(results):
    from bench.results.export import score_table
    from bench.results.records import records
    return score_table(records(s.result for s in results))
def warnings(results):
    return []
