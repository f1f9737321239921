"""What the modules' self-tests do, in the real application and with its real widgets."""

from importlib import import_module

from ThoraxAILib.self_tests.driver import Driver


def run_scenario(name: str, module_name: str) -> None:
    """Run the scenario in the file of that name, from an empty scene."""
    with Driver(module_name) as driver:
        import_module(f"{__name__}.{name}").run(driver)
