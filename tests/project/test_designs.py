"""Experiments' designs: tables as people write them, and each comparison against another calculation."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from PIL import Image
from scenes import scene
from scipy import optimize, stats

from napari_activeloc import ActiveLocError, Box, Layout, Project
from napari_activeloc.cli import main
from napari_activeloc.report import join_experiments, open_experiment, save_results, write_report


def row_of(count, label="cell"):
    return [
        Box(2 + 9 * (n % 10), 2 + 9 * (n // 10), 9 + 9 * (n % 10), 9 + 9 * (n // 10), label)
        for n in range(count)
    ]


@pytest.fixture
def counted(tmp_path):
    """Makes a project in which every image is checked, from their names and counts."""
    projects = []

    def make(counts, table=None, name="p", **options):
        for number, image in enumerate(counts):
            (tmp_path / name / image).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (96, 96), number % 256).save(tmp_path / name / image)
        project = Project.create(
            tmp_path / f"{name}.activeloc",
            tmp_path / name,
            **{"classes": ["cell"], "detector": "hough", **options},
        )
        projects.append(project)
        with project.grouped("check"):
            for frame in range(len(project)):
                project.commit(frame, row_of(counts[project.name(frame)], project.classes.names[0]))
        if table:
            (tmp_path / "table.csv").write_text(table, encoding="utf-8")
            project.counts.wells.read_conditions(tmp_path / "table.csv")
        return project

    yield make
    for project in projects:
        project.close()


def wells(*names):
    return {f"run_{name}_s1.png": 1 for name in names}


def conditions(project):
    return [row.condition for row in project.counts.table()]


@pytest.mark.parametrize(
    "table",
    [
        "well,treatment,dose (nM)\nA1,DMSO,0\nA2,taxol,0.5\nB1,taxol,10\nB2,taxol,10",
        "Map\n\nWELL;Drug;Conc [nM];Notes\na01;DMSO;;\nA2;taxol;0,50;dry\n\nB1;Taxol;10,0;\nB2;taxol;1e1;",
        "well,drug,dose,unit,target\nA1,DMSO,0,,\nA2,taxol,.5,nM,TUB\nB1,taxol,10,nM,TUB\nB2,taxol,0.01,µM,TUB",
        "row\tcolumn\tdrug\tdose\nA\t1\tDMSO\t-\nA\t2\ttaxol\t0.5nM\nB\t1\ttaxol\t10 nM\nB\t2\ttaxol\t10nM",
        "Layout of Monday\n,1,2\nA,DMSO,taxol 0.5 nM\nB,taxol 10 nM,Taxol 10 nM",
        "drug;1;2\nA;DMSO;taxol\nB;taxol;taxol\n\nDose (nM)\n;1;2\nA;;0,5\nB;10;10",
        "drug,1,2,,dose (nM),1,2\nA,DMSO,taxol,,A,0,0.5\nB,taxol,taxol,,B,10,10",
    ],
)
def test_one_design_in_many_spellings(counted, table):
    project = counted(wells("A01", "A02", "B01", "B02"), table)
    assert conditions(project) == ["DMSO", "taxol 0.5 nM", "taxol 10 nM", "taxol 10 nM"]
    assert project.counts.design.sentence == "3 doses; the repeat is the well."
    assert project.counts.control == "DMSO"


def test_a_workbook_with_a_grid_for_each_plate_and_merged_cells(counted, tmp_path):
    project = counted({f"plate{n}/{well}.png": 1 for n in (1, 2) for well in ("A01", "A02", "B01", "B02")})
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    for number, drug in enumerate(["taxol", "nocodazole"], 1):
        sheet = workbook.create_sheet(f"Plate {number}")
        for row in ([None, 1, 2], ["A", "DMSO"], ["B", drug, drug]):
            sheet.append(row)
        sheet.merge_cells("B2:C2")
    workbook.save(tmp_path / "map.XLSX")
    project.counts.wells.read_conditions(tmp_path / "map.XLSX")
    assert conditions(project) == [
        "DMSO",
        "DMSO",
        "taxol",
        "taxol",
        "DMSO",
        "DMSO",
        "nocodazole",
        "nocodazole",
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", 'well,drug,dose\nA1,x,"1,000"', "decimals or thousands"),
        ("a.csv", ",1,2\nA,x,y\n\n,1,2\nA,z,z", "two grids"),
        ("a.csv", "well\nA1", "needs columns"),
        ("a.xlsx", "well,drug\nA1,x", "damaged"),
        ("a.xls", "well,drug\nA1,x", "Save a.xls as .xlsx"),
    ],
)
def test_a_table_that_is_unclear_is_refused_by_its_cause(counted, tmp_path, name, text, cause):
    project = counted(wells("A01", "A02"), "well,condition\nA1,old\nA2,old")
    (tmp_path / name).write_text(text)
    with pytest.raises(ActiveLocError, match=cause):
        project.counts.wells.read_conditions(tmp_path / name)
    assert conditions(project) == ["old", "old"]


@pytest.mark.parametrize("names", [("0.5uM", "0.05uM"), ("+dox", "-dox"), ("5uM", "0.5uM"), ("0.5", "0.05")])
def test_signs_and_decimals_tell_folders_apart(counted, names):
    project = counted(
        {f"{name}/a.png": 1 for name in names}, "folder,condition\n{},first\n{},second".format(*names)
    )
    assert {row.image.split("/")[0]: row.condition for row in project.counts.table()} == dict(
        zip(names, ["first", "second"], strict=True)
    )


def test_doses_are_in_order_whatever_their_units(counted):
    doses = ["0 nM", "5 nM", "50 nM", "0.1 µM", "2 uM"]
    project = counted({f"{dose}/a.png": 1 for dose in doses})
    assert ([each.condition for each in project.counts.summary()], project.counts.control) == (doses, "0 nM")


def test_wells_that_the_table_leaves_out_are_counted_and_not_tested(counted):
    counts = dict(zip(wells("B02", "B03", "B04", "C02", "C03", "C04"), [1, 7, 2, 2, 8, 1], strict=True))
    project = counted(counts, "well,condition\nB2,DMSO\nC2,DMSO\nB3,drug\nC3,drug")
    (contrast,) = project.counts.compare()
    assert contrast.adjusted_p_value == pytest.approx(stats.ttest_ind([7, 8], [1, 2], equal_var=False).pvalue)
    assert project.counts.total().value == 21
    assert "not tested: 2 wells" in project.counts.design.sentence


def test_each_drug_meets_the_controls_of_its_own_plates(counted):
    rng = np.random.default_rng(0)
    layout = {1: "cccddd", 2: "ccccdd", 3: "cccxxx"}
    data = pd.DataFrame(
        [
            (plate, f"A{n + 1}", {"c": "control", "d": "drug", "x": "other"}[kind])
            for plate, kinds in layout.items()
            for n, kind in enumerate(kinds)
        ],
        columns=["plate", "well", "drug"],
    )
    data["count"] = rng.poisson(20 * data.plate)
    project = counted(
        {f"plate{row.plate}/{row.well}/a.png": row[4] for row in data.itertuples()},
        data.iloc[:, :3].to_csv(index=False),
    )
    drug, other = project.counts.compare()
    fit = smf.ols("count ~ C(plate) + drug", data[data.plate < 3]).fit()
    assert drug.p_value == pytest.approx(fit.pvalues["drug[T.drug]"])
    assert drug.difference == pytest.approx((fit.params["drug[T.drug]"], *fit.conf_int().loc["drug[T.drug]"]))
    third = data[data.plate == 3]["count"]
    assert other.p_value == pytest.approx(stats.ttest_ind(third[3:], third[:3], equal_var=False).pvalue)
    assert other.control_mean.value == pytest.approx(third[:3].mean())


def test_a_drug_on_a_plate_without_controls_is_not_tested(counted):
    counts = {f"plate{plate}/A{n}/a.png": 10 * plate + n for plate in (1, 2) for n in (1, 2, 3)}
    table = "plate,well,condition\n" + "".join(f"1,A{n},control\n2,A{n},drug\n" for n in (1, 2, 3))
    (contrast,) = counted(counts, table).counts.compare()
    assert (contrast.p_value, "no control of its own" in contrast.note) == (None, True)


def test_experiments_are_the_repeats_and_each_cell_line_has_its_control(counted, tmp_path):
    rng = np.random.default_rng(1)
    rows = [
        (f"{row}{n + 1}", line, drug)
        for row, line in zip("AB", ["HeLa", "U2OS"], strict=True)
        for n, drug in enumerate(["DMSO", "DMSO", "taxol", "taxol"])
    ]
    data = pd.DataFrame(
        [(n, *row) for n in (1, 2, 3) for row in rows], columns=["run", "well", "line", "drug"]
    )
    data["cells"] = rng.poisson(12 * data.run + 9 * (data.drug == "taxol") + 20 * (data.line == "U2OS"))
    table = "well,cell line,drug\n" + "\n".join(map(",".join, rows))
    project = counted({f"exp{row.run}/img_{row.well}_s1.png": row.cells for row in data.itertuples()}, table)
    assert (
        project.counts.design.sentence
        == "3 experiments × 2 cell lines × 2 treatments; the repeat is the experiment."
    )
    means = data.groupby(["line", "drug", "run"]).cells.mean()
    results = save_results(project, tmp_path / "out")
    for contrast, line in zip(results.contrasts, ["HeLa", "U2OS"], strict=True):
        assert (contrast.condition, contrast.control, contrast.repeats) == (
            f"taxol, {line}",
            f"DMSO, {line}",
            3,
        )
        assert contrast.p_value == pytest.approx(
            stats.ttest_rel(means[line, "taxol"], means[line, "DMSO"]).pvalue
        )
    control = means["U2OS", "DMSO"]
    assert results.conditions[2].per_frame["cell"][1:] == pytest.approx(
        stats.t.interval(0.95, 2, control.mean(), stats.sem(control))
    )
    assert list(pd.read_csv(tmp_path / "out/wells-in-columns.csv")["DMSO, U2OS"]) == list(control)
    assert "a paired t test" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    project.counts.set_control("dmso", "well")
    project.counts.wells.set_role("Cell line", "batch")
    (contrast,) = project.counts.compare()
    fit = smf.ols("cells ~ C(run):line + drug", data).fit()
    assert (contrast.repeats, contrast.p_value) == (12, pytest.approx(fit.pvalues["drug[T.taxol]"]))


def test_the_sections_of_one_animal_are_one_repeat(counted):
    counts = {f"slide{n:02}.png": 10 + n % 5 + 7 * (n // 2 % 3) for n in range(12)}
    table = "File name,Genotype,Mouse ID\n" + "".join(
        f"{name},{'WT' if n < 6 else 'KO'},m{n // 2}\n" for n, name in enumerate(counts)
    )
    project = counted(counts, table, ordered=False)
    (contrast,) = project.counts.compare()
    mice = np.reshape(list(counts.values()), (6, 2)).mean(1)
    assert contrast.p_value == pytest.approx(stats.ttest_ind(mice[3:], mice[:3], equal_var=False).pvalue)
    assert project.counts.design.sentence == "2 conditions; the repeat is the mouse."


def test_a_table_that_renames_folders_keeps_the_animals_in_them(counted):
    counts = {f"{kind}/mouse{n}/section.png": n for kind in ("a", "b") for n in (1, 2, 3)}
    assert [
        each.wells for each in counted(counts, "folder,condition\na,control\nb,knockout").counts.summary()
    ] == [3, 3]


def test_folders_alone_give_groups_and_experiments(counted):
    counts = {
        f"2026-03-0{n}/{line}/{drug}/a.png": n
        for n in (1, 2)
        for line in ("x", "y")
        for drug in ("control", "drug")
    }
    contrasts = counted({name.replace("/a.", "/dish/a."): n for name, n in counts.items()}).counts.compare()
    assert [(each.condition, each.control, each.method) for each in contrasts] == [
        ("x/drug", "x/control", "paired"),
        ("y/drug", "y/control", "paired"),
    ]


def test_zero_counts_have_exact_bounds(counted):
    counts = {f"control/A{n}/a.png": count for n, count in enumerate([3, 4, 3], 1)} | {
        f"drug/B{n}/a.png": 0 for n in (1, 2, 3)
    }
    (contrast,) = counted(counts).counts.compare()
    share = 1 - 0.025 ** (1 / 10)
    assert contrast.ratio == pytest.approx((0, 0, share / (1 - share)))


def test_a_dose_response_gives_its_half_way_dose(counted, tmp_path):
    def hill(dose, start, end, log_half, slope):
        return start + (end - start) * dose**slope / (dose**slope + np.exp(log_half * slope))

    doses = np.repeat([0, 1, 3, 10, 30, 100, 300.0], 3)
    counts = np.random.default_rng(0).poisson(hill(doses, 80, 10, np.log(20), 1.5))
    names = [f"{'ABC'[n % 3]}{n // 3 + 1:02}" for n in range(21)]
    table = "well,drug,dose (nM)\n" + "".join(
        f"{name},taxol,{dose}\n" for name, dose in zip(names, doses, strict=True)
    )
    project = counted(dict(zip(wells(*names), counts, strict=True)), table)
    (curve,) = save_results(project, tmp_path / "out").curves
    fit, covariance = optimize.curve_fit(hill, doses, counts, [80, 10, 3, 1])
    half = stats.t.ppf(0.975, 17) * covariance[2, 2] ** 0.5
    assert (curve.half_way, curve.unit) == (
        pytest.approx(np.exp(fit[2] + np.array([0, -half, half])), rel=1e-3),
        "nM",
    )
    assert {"doses.csv", "doses.svg"} <= {path.name for path in (tmp_path / "out").iterdir()}


def test_arrested_cells_lengthen_mitosis_and_are_no_divisions(counted, tmp_path):
    names = [
        f"{drug}/A{n}/t{time:02}.png" for drug in ("control", "drug") for n in (1, 2) for time in range(13)
    ]
    project = counted(dict.fromkeys(names, 0), classes=["mitotic"], layout=Layout(interval_s=600))
    for frame in range(len(project)):
        name = project.name(frame)
        lengths = [3, 3 + ("A2" in name)] if "control" in name else [3 + ("A2" in name), 99]
        project.commit(
            frame,
            [
                Box(5 + 40 * n, 5, 20 + 40 * n, 20, "mitotic", track=n + 1)
                for n in (0, 1)
                if 2 <= frame % 13 < 2 + lengths[n]
            ],
        )
    control, drug = project.counts.summary()
    assert (control.events, drug.events) == ((4, 0, 0), (2, 2, 0))
    assert drug.values["minutes in mitosis"].value == pytest.approx((35 + 105) / 2)
    assert (control.values["divisions per hour"].value, drug.values["divisions per hour"].value) == (1, 0.5)
    write_report(project, tmp_path / "report.html")
    assert "2 of 4 in drug" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_methods_name_ignored_areas(counted, tmp_path):
    project = counted({"a.png": 3})
    project.areas.add(0, (0, 0, 48, 96), ignore=True)
    write_report(project, tmp_path / "report.html")
    assert "ignored areas (1 drawn) were left out" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_projects_are_joined_as_repeats(counted, tmp_path):
    values = np.array([[10, 14], [20, 27], [40, 45]])
    projects = [
        counted(
            {
                f"{name}/{well}/a.png": count + n
                for name, count in zip(["DMSO", "Drug" if week else "drug"], pair, strict=True)
                for n, well in enumerate(["A1", "A2"])
            },
            name=f"week{week}",
        )
        for week, pair in enumerate(values.tolist())
    ]
    (contrast,) = join_experiments(projects).contrasts
    assert contrast.p_value == pytest.approx(stats.ttest_rel(values[:, 1], values[:, 0]).pvalue)
    result = CliRunner().invoke(
        main,
        ["join", *(str(each.path) for each in projects), "--results", str(tmp_path / "all")],
        catch_exceptions=False,
    )
    assert "3 experiments × 2 treatments; the repeat is the experiment." in result.output
    assert "over 3 and 3 experiments" in (tmp_path / "all/report.html").read_text(encoding="utf-8")
    with pytest.raises(ActiveLocError, match="two or more different"):
        join_experiments([projects[0], projects[0].path])


def test_a_drug_that_hides_cells_from_the_detector_is_no_finding(tmp_path):
    truth = {}
    for number, name in enumerate(
        f"{drug}/A{well}/s{site}.png"
        for drug in ("control", "drug")
        for well in (1, 2, 3)
        for site in range(4)
    ):
        image, truth[name] = scene(number, 7 + number % 3)
        for box in truth[name][:3] if "drug" in name else []:
            image[int(box.y_min) : int(box.y_max), int(box.x_min) : int(box.x_max)] = 60
        (tmp_path / "plate" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "plate" / name)
    with Project.create(tmp_path / "p.activeloc", tmp_path / "plate", detector="hough") as project:
        for frame in range(3):
            project.commit(frame, truth[project.name(frame)])
        project.predict()
        (contrast,) = project.counts.compare()
        assert contrast.ratio.value < 0.7
        assert (contrast.p_value, contrast.note) == (None, "no test until frames of drug have been checked")
        project.audit.start()
        while project.audit.result(within=0.3).frames_needed:
            frame = project.audit.next_frame()
            project.commit(frame, truth[project.name(frame)])
        (contrast,) = project.counts.compare()
        assert contrast.ratio.value == pytest.approx(1, abs=0.08)
        assert contrast.p_value > 0.05


def test_the_next_experiment_takes_the_conditions_unless_its_folders_name_their_own(counted, tmp_path):
    first = counted(wells("A01", "A02"), "well,drug\nA1,water\nA2,taxol")
    first.counts.set_control("water")
    for name, images, expected in [
        ("next", wells("A01", "A02"), ["water", "taxol"]),
        ("other", {"x/A01/a.png": 1, "y/A02/a.png": 1}, ["x", "y"]),
    ]:
        counted(images, name=name)
        with open_experiment(first, tmp_path / name, tmp_path / f"{name}-results") as project:
            assert [well.condition for well in project.counts.wells.listed()] == expected
            assert project.counts.control == ("water" if name == "next" else None)
