"""Which alerts `doctor` lists."""


async def standing(holon):
    """Their types."""
    fixes = {each.fix for each in (await holon.machine.node.doctor()).findings}
    alerts = await holon.history(stream="alerts")
    return {each.type for each in alerts if f"See `holon-node why {each.seq}`." in fixes}
