from tests.node.conformance.trials import findings, trial


async def test_our_node_passes_every_check(cluster):
    report = await trial(cluster, await cluster.holon("tank"))
    for each in findings(report, "fail").values():
        print("FAIL", each.name, each.sent, "=>", each.came)
    for each in findings(report, "not tested").values():
        print("NT", each.name, each.reason)
    print(report.passed, report.not_tested, report.left, len(findings(report, "pass")))
    assert 0
