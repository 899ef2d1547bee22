"""From submitted notebooks to grades. No student's code runs in the process that judges it.

`grade` runs these steps:

1. `exports` finds each student's files, and `intake` puts them into the `attempts` store.
2. `selection` applies the `policy` to each student's history in the `term`.
3. `marking` has `autograde` grade the attempts. `cells` reads a notebook, `answers` plans which
   statements run, `runner` runs them in a `sandbox`, and `examiner` judges the returned arrays.
   `repair` builds the notebook that formgrader shows.
4. `nbgrader_course` and `gradebook` keep the results and the marks.
5. `reports` writes the `rows`, the `changes`, the `feedback` and the `class_report`.
"""
