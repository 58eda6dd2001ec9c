"""A project's corpora: their documents, and searching them."""

from collections.abc import Iterator
from typing import IO, Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from labeling.access import ProjectRequest, admin_to_post, corpus_scopes, model_scopes, requires
from rankloop.accounts.models import Role
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.errors import Refused
from rankloop.pages import OptionsForm, done, posted, refusals_on, refusals_shown
from rankloop.text.clean import clean, clean_text
from rankloop.text.documents import is_hidden
from retrieval import building, corpora, searching
from retrieval.engine.options import DEFAULT_ENCODER, DEFAULT_RERANKER, MAX_QUERY, METHODS, IndexOptions
from retrieval.models import Corpus

PAGE = 50


class Files(forms.FileInput):
    allow_multiple_selected = True

    def __init__(self, **attributes: Any) -> None:
        super().__init__({"data-most-files": settings.DATA_UPLOAD_MAX_NUMBER_FILES, **attributes})


class DocumentsForm(forms.Form):
    name = forms.CharField(max_length=96)
    documents = forms.Field(
        required=False,
        widget=Files(),
        help_text="PDF, DOCX, HTML, Markdown, text, JSON Lines, or a zip file. One of the same name is replaced.",
    )
    folder = forms.Field(label="Or a folder", required=False, widget=Files(webkitdirectory=True))
    paths = forms.JSONField(required=False, widget=forms.HiddenInput)
    encoder = forms.CharField(
        required=False,
        widget=forms.TextInput({"list": "encoders", "autocomplete": "off"}),
        help_text="For dense and hybrid search: a catalog name or a Hugging Face id. Empty searches by words only.",
    )
    query_encoder = forms.CharField(required=False, help_text="Only for a DPR pair: its question encoder.")
    encoding = forms.CharField(required=False, help_text="Of text files that are not UTF-8, such as cp1252.")

    def uploaded(self) -> Iterator[tuple[str, IO[bytes]]]:
        given = self.cleaned_data
        inside, paths = given["folder"] or [], clean(given["paths"])
        names = (
            list(map(str, paths)) if isinstance(paths, list) and len(paths) == len(inside) else [x.name for x in inside]
        )
        yield from ((file.name, file) for file in given["documents"] or [])
        yield from ((name, file) for name, file in zip(names, inside, strict=True) if not is_hidden(name))


class SearchForm(forms.Form):
    q = forms.CharField(label="Query", max_length=MAX_QUERY, required=False, widget=forms.SearchInput({"dir": "auto"}))
    k = forms.IntegerField(label="Passages", min_value=1, max_value=100, required=False)
    method = forms.MultipleChoiceField(
        label="Methods", choices=[(x, x) for x in METHODS], required=False, widget=forms.CheckboxSelectMultiple
    )
    rerank = forms.BooleanField(label=f"Also rerank the last with {DEFAULT_RERANKER}", required=False)


def _own(request: ProjectRequest) -> Any:
    return corpora.visible(corpus_scopes(request.user, request.project))


def _change(request: ProjectRequest, corpus: Corpus | None) -> tuple[Corpus | None, dict[str, Any]]:
    """The corpus if a build of it was queued, and the forms."""
    now: dict[str, Any] = corpus.as_json() if corpus and corpus.current else {"passage_encoder": DEFAULT_ENCODER}
    encoder, query = now.get("passage_encoder", ""), now.get("query_encoder", "")
    initial = {"encoder": encoder, "query_encoder": "" if query == encoder else query}
    form = DocumentsForm(admin_to_post(request), request.FILES or None, initial=initial)
    options, scopes = OptionsForm(IndexOptions, posted(request), now.get("settings")), model_scopes(request.user)
    if corpus:
        del form.fields["name"]
    if form.is_valid() and options.is_valid():
        given, files = form.cleaned_data, list(form.uploaded())
        with refusals_on(form):
            if not files and "version" not in now:
                raise Refused("Choose some files.")
            # An operator may have named a folder, which a page cannot.
            same = "version" in now and not {"encoder", "query_encoder"} & set(form.changed_data)
            encoder, query = ("", "") if same else (given["encoder"] or building.NO_ENCODER, given["query_encoder"])
            change = building.Change((), encoder, query, IndexOptions().as_dict() | options.given(), given["encoding"])
            params = building.check(change, scopes)
            corpus = corpus or corpora.create(given["name"], request.project.slug)
            building.start(corpus, files, params, request.project.slug)
            return corpus, {}
    encoders_offered = catalog.visible(scopes).filter(kind=Kind.ENCODER, ready=True).values_list("name", flat=True)
    return None, {"form": form, "options": options, "encoders": [*encoders_offered, DEFAULT_ENCODER]}


@requires(Role.RESEARCHER)
def corpus_list(request: ProjectRequest) -> HttpResponse:
    made, context = _change(request, None)
    if made:
        return redirect("corpus", request.project.slug, made.pk)
    return render(request, "labeling/corpora.html", context | {"corpora": [x.as_json() for x in _own(request)]})


@requires(Role.RESEARCHER)
def corpus(request: ProjectRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(_own(request), pk=pk)
    changed, context = _change(request, found)
    if changed:
        return redirect("corpus", request.project.slug, pk)
    context |= {"corpus": found.as_json(), "job": corpora.builds(found).last()}
    if found.current:
        skip = int(text) if (text := request.GET.get("skip", "")).isdecimal() and len(text) < 12 else 0
        matching, documents = searching.opened(found).listed(clean_text(request.GET.get("q", "")), skip, PAGE)
        context |= {"documents": documents, "matching": matching, "next": skip + PAGE < matching and skip + PAGE}
    return render(request, "labeling/corpus.html", context)


@requires(Role.RESEARCHER)
def search(request: ProjectRequest, pk: int) -> HttpResponse:
    """The page asks for each method's column by itself, so that none waits for a model to load."""
    found = get_object_or_404(_own(request).filter(versions__isnull=False).distinct(), pk=pk)
    offered, query = searching.methods(corpora.current(found)), request.GET.copy()
    query.setlistdefault("method", [x for x in offered if "dense" not in offered or "tfidf" not in x])
    query.setdefault("k", "5")
    form = SearchForm(query)
    form.fields["method"].choices = [(x, x) for x in offered]  # type: ignore[attr-defined]
    given = form.cleaned_data if form.is_valid() else {}
    if not (column := request.GET.get("column")) or not given:
        columns = [*given.get("method", []), *["reranked"] * bool(given.get("rerank"))] if given.get("q") else []
        return render(request, "labeling/search.html", {"corpus": found, "form": form, "columns": columns})
    method, reranker = (given["method"][-1], DEFAULT_RERANKER) if column == "reranked" else (column, "")
    try:
        context: dict[str, Any] = {"hits": searching.search(found, [given["q"]], method, given["k"] or 5, reranker)[0]}
    except Refused as error:
        context = {"refusal": str(error)}
    return render(request, "parts/hits.html", context)


@require_POST
@requires(Role.ADMIN)
def remove_documents(request: ProjectRequest, pk: int) -> HttpResponse:
    found, ids = get_object_or_404(_own(request), pk=pk), clean(request.POST.getlist("document"))
    if ids:
        building.start(found, [], building.check(building.Change(ids), ()), request.project.slug)
    else:
        messages.error(request, "Tick the documents to delete.")
    return redirect("corpus", request.project.slug, pk)


@require_POST
@requires(Role.ADMIN)
def delete(request: ProjectRequest, pk: int) -> HttpResponse:
    with refusals_shown(request):
        corpora.delete(get_object_or_404(_own(request), pk=pk))
        return done(request, "The corpus is deleted. Prompts keep their evidence.", "corpora", request.project.slug)
    return redirect("corpus", request.project.slug, pk)
